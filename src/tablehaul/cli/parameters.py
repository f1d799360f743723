"""Options models as the parameters of a command."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from cyclopts import Group, Parameter

from tablehaul.options import Option, Options


def parameters_from(
    *models: type[Options], positional: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that gives a command one parameter for each option of the models.

    The decorated function receives one validated instance of each model. With `positional`, the
    first option is a positional argument.
    """
    options = [option for model in models for option in model.flat() if option.has_flag]
    groups = {option.model: Group.create_ordered(_group_title(option.model)) for option in options}
    first = options[0] if positional else None
    signature = inspect.Signature(
        [_parameter(option, groups[option.model], option is first) for option in options]
    )

    def decorate(body: Callable[..., None]) -> Callable[..., None]:
        def command(*args: Any, **kwargs: Any) -> None:
            given = signature.bind(*args, **kwargs).arguments
            if len(given.get("source", ())) == 1:
                (given["source"],) = given["source"]
            body(*(_parse(model, given) for model in models))

        command.__name__, command.__doc__ = body.__name__, body.__doc__
        command.__signature__ = signature  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in signature.parameters.values()}
        return command

    return decorate


def _group_title(model: type[Options]) -> str:
    """Return the heading of a model's options in --help, which is the model's docstring."""
    return (model.__doc__ or "").rstrip(".")


def _parameter(option: Option, group: Group, is_positional: bool) -> inspect.Parameter:
    # A list's items stay text, which the model may split at commas.
    kind: Any = list[str] if option.takes_list else option.field.annotation
    default = option.default
    presentation = Parameter(
        help=str(option.help),
        group=group,
        show_default=bool(default),
        negative=f"--no-{option.name}" if kind == bool | None else (),
        # In --null -999 and --null "[]", the values are neither an option nor JSON.
        allow_leading_hyphen=option.name == "null",
        json_list=False,
    )
    if option.name == "source":
        several = Annotated[str, presentation]
        return inspect.Parameter(option.name, inspect.Parameter.VAR_POSITIONAL, annotation=several)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.POSITIONAL_ONLY if is_positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.field.is_required() else default,
        annotation=Annotated[_without_constraints(kind), presentation],
    )


def _without_constraints(kind: Any) -> Any:
    """Return the type without pydantic's constraints, which the model checks with better errors."""
    for plain in (int, float, str):
        if any(
            getattr(part, "__origin__", None) is plain for part in getattr(kind, "__args__", ())
        ):
            return plain | None
    return kind


def _parse(model: type[Options], given: dict[str, Any]) -> Options:
    """Build a model from those of the given arguments that are its options."""
    own = {option.name: given[option.name] for option in model.flat() if option.name in given}
    return model.parse(model.grouped(own))
