"""What all options have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from tablehaul.errors import UsageError

MAX_NAME_BYTES = 63


def _identifier(name: str) -> str:
    if not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"must be 1 to {MAX_NAME_BYTES} bytes long")
    return name


def as_text(value: object) -> object:
    return str(value) if isinstance(value, Path | int) else value


def _split_commas(names: list[str]) -> list[str]:
    return names[0].split(",") if len(names) == 1 else names


Identifier = Annotated[str, AfterValidator(_identifier)]
Names = Annotated[list[str], AfterValidator(_split_commas)]
Text = Annotated[str | None, BeforeValidator(as_text)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _none_is_unset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _usage_error(error) from None

    @classmethod
    def flat(cls, group: str | None = None) -> Iterator["Option"]:
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Options):
                yield from field.default.flat(name)
            else:
                yield Option(field.alias or name, field, cls, group)

    @classmethod
    def grouped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The same values, with each that belongs to a group moved into it."""
        values = dict(given)
        for option in cls.flat():
            if option.group and option.name in values:
                group = dict(values.get(option.group) or {})
                values[option.group] = {**group, option.name: values.pop(option.name)}
        return values


class Option(NamedTuple):
    name: str
    field: FieldInfo
    model: type[Options]
    """The model that declares it."""
    group: str | None
    """The field under which that model is nested. The command line is flat."""

    @property
    def default(self) -> Any:
        return None if self.field.is_required() else self.field.default

    @property
    def help(self) -> str:
        return " ".join((self.field.description or "").split())


_GROUPS = ("reading", "cleaning", "splitting", "limits")


def problems(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Each wrong option's name and what is wrong, but not its value, which may be a secret."""
    for problem in error.errors():
        names = [part for part in problem["loc"] if isinstance(part, str) and part not in _GROUPS]
        yield names[0] if names else "", f"{problem['msg'].removeprefix('Value error, ')}."


def _usage_error(error: ValidationError) -> UsageError:
    lines = [
        f"--{name.replace('_', '-')}: {what}" if name else what for name, what in problems(error)
    ]
    return UsageError("\n".join(lines))
