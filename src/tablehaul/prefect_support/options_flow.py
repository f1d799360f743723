"""What must happen before a flow's run exists, and so cannot be in its body."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from prefect import Flow

from tablehaul.errors import data_state
from tablehaul.fetch.address import redact_url
from tablehaul.messages import Wording
from tablehaul.options import Options
from tablehaul.options.wording import PythonWording
from tablehaul.prefect_support.arguments import as_parameter
from tablehaul.prefect_support.connection import prefect_api
from tablehaul.prefect_support.form import given
from tablehaul.prefect_support.policies import NOTHING_CHANGED
from tablehaul.prefect_support.wording import worded

Result = TypeVar("Result")

_SHOWN_ITEMS = 500


def takes(model: type[Options]) -> Callable[[Flow[..., Result]], "OptionsFlow[Result]"]:
    """Return a decorator for a `@flow` whose parameters are the fields of this model."""
    return lambda flow: OptionsFlow(flow, model)


class OptionsFlow(Flow[..., Result]):
    """A flow that takes flat options and Python's objects, and sends its server no secret.

    If no server is set, a call uses tablehaul's own.
    """

    def __init__(self, flow: Flow[..., Result], model: type[Options]) -> None:
        vars(self).update(vars(flow))  # As Prefect's own infrastructure decorators do.
        self.model = model

    def __call__(self, *args: Any, **kwargs: Any) -> Result:  # type: ignore[override]
        """Run the flow for a caller in Python."""
        return self.call(PythonWording(self.model), *args, **kwargs)

    def call(self, wording: Wording, /, *args: Any, **kwargs: Any) -> Result:
        """Run the flow for a caller who knows the options in this wording."""
        with worded(wording), ExitStack() as stack:
            with data_state(NOTHING_CHANGED):
                args = tuple(as_parameter("source", value, stack) for value in args)
                kwargs = as_parameter("", self.model.grouped(kwargs), stack)
            stack.enter_context(prefect_api())
            result: Result = super().__call__(*args, **kwargs)
        return result

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return the given parameters as the server is to record them, with URLs redacted."""
        values = given(parameters)
        # Prefect imports FastAPI to encode a value, which takes a tenth of a second.
        values |= super().serialize_parameters(
            {name: value for name, value in values.items() if not _is_json(value)}
        )
        return {name: _shown(value) for name, value in values.items()}

    def with_options(self, **options: Any) -> Self:
        """Return a copy with other Prefect options, which Prefect would make a plain Flow."""
        return type(self)(super().with_options(**options), self.model)


def _shown(value: Any) -> Any:
    """Return a parameter with its URLs redacted. The server refuses very long ones."""
    if isinstance(value, list):
        return [*map(_shown, value[:_SHOWN_ITEMS]), *["..."] * (len(value) > _SHOWN_ITEMS)]
    return redact_url(value) if isinstance(value, str) else value


def _is_json(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_json, value))
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    return value is None or type(value) in (str, bool, int, float)
