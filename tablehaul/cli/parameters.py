"""Turn options models into the parameters of a command."""

import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from tablehaul.options import Options


class Option(NamedTuple):
    name: str
    field: FieldInfo
    model: type[Options]
    """The model that declares it."""
    group: str | None
    """The field under which that model is nested. The command line is flat."""

    @property
    def help(self) -> str:
        return " ".join((self.field.description or "").split())


def options_of(model: type[Options], group: str | None = None) -> Iterator[Option]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, Options):
            yield from options_of(type(field.default), name)
        else:
            yield Option(field.alias or name, field, model, group)


def taking(*models: type[Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The body takes one instance of each model. The first option is positional."""
    options = [option for model in models for option in options_of(model)]
    groups = {option.model: Group.create_ordered(_title(option.model)) for option in options}
    signature = inspect.Signature(
        [_parameter(option, groups[option.model], option is options[0]) for option in options]
    )

    def decorate(body: Callable[..., None]) -> Callable[..., None]:
        def command(*args: Any, **kwargs: Any) -> None:
            given = signature.bind(*args, **kwargs).arguments
            body(*(_parse(model, given) for model in models))

        command.__name__, command.__doc__ = body.__name__, body.__doc__
        command.__signature__ = signature  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in signature.parameters.values()}
        return command

    return decorate


def _title(model: type[Options]) -> str:
    return (model.__doc__ or "").rstrip(".")


def _parameter(option: Option, group: Group, is_positional: bool) -> inspect.Parameter:
    kind, default = option.field.annotation, option.field.default
    presentation = Parameter(
        help=option.help,
        group=group,
        show_default=bool(default),
        negative=f"--no-{option.name}" if kind == bool | None else (),
        # In --null -999 and --null "[]", the values are neither an option nor JSON.
        allow_leading_hyphen=option.name == "null",
        json_list=False,
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.POSITIONAL_ONLY if is_positional else inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[_plain(kind), presentation],
    )


def _plain(kind: Any) -> Any:
    """The type without pydantic's constraints, which the model checks and words better."""
    for plain in (int, str):
        if any(
            getattr(part, "__origin__", None) is plain for part in getattr(kind, "__args__", ())
        ):
            return plain | None
    return kind


def _parse(model: type[Options], given: dict[str, Any]) -> Options:
    values: dict[str, Any] = {}
    for option in options_of(model):
        if option.name in given:
            place = values.setdefault(option.group, {}) if option.group else values
            place[option.name] = given[option.name]
    return model.parse(values)
