"""An options model as the parameters of a flow, and so as Prefect's run form."""

import inspect
from typing import Annotated, Any

from pydantic import MISSING, Field, WithJsonSchema

from tablehaul.options import Options


def signature_of(model: type[Options], required: str | None) -> inspect.Signature:
    """The first field may be positional."""
    parameters = []
    for index, (name, schema) in enumerate(_fields(model).items()):
        field = model.model_fields[name]
        # The form would send a default of None, and then refuse it for not being text.
        unset = field.default is None or isinstance(field.default, Options)
        default = MISSING if unset else field.default
        schema.pop("default", None)
        described = Field(description=schema["description"])
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY
                if index
                else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty
                if name == required or field.is_required()
                else default,
                annotation=Annotated[Any, WithJsonSchema(schema), described],
            )
        )
    return inspect.Signature(parameters)


def given(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not MISSING}


def _fields(model: type[Options]) -> dict[str, dict[str, Any]]:
    fields = {}
    for position, (name, schema) in enumerate(model.model_json_schema()["properties"].items()):
        field = model.model_fields[name]
        is_group = isinstance(field.default, Options)
        fields[name] = {
            **(_folded(type(field.default)) if is_group else _plain(schema)),
            "title": name,
            "description": " ".join((field.description or "").split()),
            "position": position,
        }
    return fields


def _folded(group: type[Options]) -> dict[str, Any]:
    """The form shows alternatives as tabs, so a group stays out of sight until it is wanted."""
    opened = {"type": "object", "title": "Set options", "properties": _fields(group)}
    return {"anyOf": [{"type": "null", "title": "Defaults"}, opened]}


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """An optional value is a field that may stay empty, not a tab beside one for None."""
    if "anyOf" not in schema:
        return schema
    value = dict(schema["anyOf"][0])
    if "const" in value:
        value["enum"] = [value.pop("const")]
    elif value["type"] == "boolean":
        value["enum"] = [True, False]  # A switch could not be left unset.
    return value
