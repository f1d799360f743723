"""The base class and the field types of the options models."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from tablehaul.errors import UsageError
from tablehaul.messages import Message, MessageLike, joined, mention

MAX_NAME_BYTES = 63

_GROUPS = (
    *("reading", "cleaning", "checks", "periods", "snapshots"),
    *("splitting", "fetching", "limits"),
)
_PYTHON_TYPES = {str: "text", int: "bigint", float: "numeric", bool: "boolean"}


def _check_identifier(name: str) -> str:
    """Return the name, trimmed, if PostgreSQL can use it uncut as an identifier."""
    name = name.strip()
    if not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"must be 1 to {MAX_NAME_BYTES} bytes long")
    return name


def as_text(value: object) -> object:
    """Convert a path or an integer to text, and return any other value unchanged."""
    # A bool is an integer too, but `parquet=False` names no folder.
    return str(value) if isinstance(value, Path | int) and not isinstance(value, bool) else value


def as_list(value: Any) -> Any:
    """Return a repeatable option's value as the texts that a command line would give.

    It may be one value, or several. A mapping gives KEY=VALUE, and a group of names A,B.
    """
    if isinstance(value, Mapping):
        texts = {key: _item_text(item) for key, item in value.items()}
        return [f"{key}={_PYTHON_TYPES.get(text, text)}" for key, text in texts.items()]
    return list(map(_item_text, value if isinstance(value, list | tuple | set) else [value]))


def _item_text(item: object) -> Any:
    if isinstance(item, list | tuple):
        return ",".join(map(str, item))
    return str(item) if isinstance(item, float | bool) else as_text(item)


def _split_commas(names: list[str]) -> list[str]:
    """Return the names, trimmed. A single value is split at its commas, and several are not."""
    return [name.strip() for name in (names[0].split(",") if len(names) == 1 else names)]


# Names are trimmed, since a form or a pasted text easily adds a space or a line break.
Name = Annotated[str, AfterValidator(str.strip)]
Identifier = Annotated[str, AfterValidator(_check_identifier)]
Names = Annotated[list[str], AfterValidator(_split_commas)]
Text = Annotated[str | None, BeforeValidator(as_text)]


class Options(BaseModel):
    """The base of the options models. Their docstrings are the help texts."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, values: Any) -> Any:
        """Drop the values that are None, so that defaults apply, and make lists where due."""
        if not isinstance(values, dict):
            return values
        lists = {n for n, f in cls.model_fields.items() if get_origin(f.annotation) is list}
        return {
            name: as_list(value) if name in lists else value
            for name, value in values.items()
            if value is not None
        }

    @field_validator("*")
    @classmethod
    def _check_is_text(cls, value: Any) -> Any:
        """Refuse the bytes of an argument that Python could not decode, which no JSON holds."""
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
                raise ValueError("must be text in UTF-8")
        return value

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate the values, and raise a UsageError that names each wrong option."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _usage_error(error) from None

    @classmethod
    def shown_fields(cls) -> dict[str, FieldInfo]:
        """Return the fields in the order of the help and the form: plain ones, then groups."""
        last = [name for name in (*_GROUPS, "tables") if name in cls.model_fields]
        names = [name for name in cls.model_fields if name not in last]
        return {name: cls.model_fields[name] for name in names + last}

    @classmethod
    @cache
    def flat(cls) -> tuple["Option", ...]:
        """Return every option of the model, including those of its groups."""
        options = []
        for name, field in cls.shown_fields().items():
            if isinstance(field.default, Options):
                options += [option._replace(group=name) for option in field.default.flat()]
            else:
                options.append(Option(field.alias or name, field, cls, None))
        return tuple(options)

    @classmethod
    def grouped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return the values with each option that belongs to a group nested under that group."""
        values = dict(given)
        for option in cls.flat():
            if option.group and option.name in values:
                group = dict(values.get(option.group) or {})
                values[option.group] = {**group, option.name: values.pop(option.name)}
        return values

    @classmethod
    def ungrouped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return the values with the options of each group taken out of it."""
        groups = {option.group for option in cls.flat()}
        values = {name: value for name, value in given.items() if name not in groups}
        for group in groups.intersection(given):
            nested = given[str(group)] or {}
            values |= nested if isinstance(nested, dict) else nested.model_dump(exclude_unset=True)
        return values

    def with_values(self, **values: Any) -> Self:
        """Return a copy in which these options, of any group, have these unchecked values."""
        changes = self.grouped(values)
        for name, value in changes.items():
            if isinstance(group := getattr(self, name), Options):
                changes[name] = group.model_copy(update=value)
        return self.model_copy(update=changes)

    def value_of(self, name: str) -> Any:
        """Return the value of an option, in whichever group it is."""
        group = next(option.group for option in self.flat() if option.name == name)
        return getattr(getattr(self, group) if group else self, name)


class Option(NamedTuple):
    """One field of an options model."""

    name: str
    field: FieldInfo
    model: type[Options]
    """The model that declares it."""
    group: str | None
    """The field under which that model is nested. The command line has no groups."""

    @property
    def default(self) -> Any:
        """The default value, or None if the option is required."""
        return None if self.field.is_required() else self.field.default

    @property
    def takes_list(self) -> bool:
        return get_origin(self.field.annotation) is list

    @property
    def is_switch(self) -> bool:
        return self.field.annotation in (bool, bool | None)

    @property
    def has_flag(self) -> bool:
        """Whether the command line has the option. It cannot write a mapping."""
        return get_origin(self.field.annotation) is not dict

    @property
    def help(self) -> Message:
        """The field's docstring on one line, which is a message's template."""
        return Message.of(" ".join((self.field.description or "").split()))


def refusal(template: str, **facts: MessageLike) -> ValueError:
    """Return the error for a validator whose reason names options."""
    return ValueError(Message.of(template, **facts))


def validation_problems(error: ValidationError) -> Iterator[tuple[str, MessageLike]]:
    """Yield each wrong option's name and its problem, but not its value, which may be a secret."""
    for problem in error.errors():
        names = [part for part in problem["loc"] if isinstance(part, str) and part not in _GROUPS]
        reason: MessageLike = problem["msg"]
        if cause := problem.get("ctx", {}).get("error"):
            is_refusal = any(isinstance(part, Message) for part in getattr(cause, "args", ()))
            reason = cause.args[0] if is_refusal else str(cause)
        yield names[0] if names else "", reason


def _usage_error(error: ValidationError) -> UsageError:
    """Return a UsageError with a line for each wrong option."""
    lines = [
        joined(name and mention(name), joined(reason, "."), separator=": ")
        for name, reason in validation_problems(error)
    ]
    return UsageError(joined(*lines, separator="\n"))
