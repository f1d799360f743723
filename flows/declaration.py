"""Make a Prefect flow whose parameters are the fields of an options model."""

import inspect
import logging
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from pydantic import Field

from tablehaul.fetch.address import shown
from tablehaul.flows.orchestration import prefect_api
from tablehaul.options import Options

Model = TypeVar("Model", bound=Options)
Result = TypeVar("Result")


class TablehaulFlow(Flow[..., Result]):
    """A flow that brings its own server if there is none, and tells no server a secret."""

    def __call__(self, *args: Any, **kwargs: Any) -> Result:  # type: ignore[override]
        with prefect_api():
            result: Result = super().__call__(*args, **kwargs)
        return result

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            name: shown(value) if isinstance(value, str) else value
            for name, value in super().serialize_parameters(parameters).items()
        }

    def with_options(self, **options: Any) -> Flow[..., Result]:
        flow = super().with_options(**options)
        flow.__class__ = type(self)  # Prefect always makes a plain Flow.
        return flow


def flow_of(model: type[Model]) -> Callable[[Callable[[Model], Result]], TablehaulFlow[Result]]:
    """The body takes the validated model. Callers give its first field, and others by name."""
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY if index else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=field.default,
            annotation=Annotated[field.rebuild_annotation(), Field(description=field.description)],
        )
        for index, (name, field) in enumerate(model.model_fields.items())
    ]
    signature = inspect.Signature(parameters)

    def decorate(body: Callable[[Model], Result]) -> TablehaulFlow[Result]:
        def run(*args: Any, **kwargs: Any) -> Result:
            _send_logs_to_prefect()
            return body(model.parse(dict(signature.bind(*args, **kwargs).arguments)))

        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(run, attribute, getattr(body, attribute))
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        # Prefect's own validation would log the parameters when it fails.
        return TablehaulFlow(run, validate_parameters=False, persist_result=False)

    return decorate


def _send_logs_to_prefect() -> None:
    """The engine logs through `logging` alone. Show those lines on the run's page too."""
    logger = logging.getLogger("tablehaul")
    if not any(isinstance(handler, APILogHandler) for handler in logger.handlers):
        handler = APILogHandler()
        handler.addFilter(lambda record: FlowRunContext.get() is not None)
        logger.addHandler(handler)
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.getLogger("prefect").getEffectiveLevel())
