"""Compile every kernel, into the object file that the command line names."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import lower_builtin, register_jitable, type_callable

from tablehaul.kernels import datetimes, decimals, fields, numbers, patterns, rows, words
from tablehaul.kernels.linking import element_types, symbol
from tablehaul.kernels.machine_code import target_machine

_MODULES = (fields, patterns, numbers, datetimes, rows, decimals)


def _functions_in(module: ModuleType) -> list[Callable[..., Any]]:
    members = inspect.getmembers(module, inspect.isfunction)
    return [function for _, function in members if function.__module__ == module.__name__]


def _signature(function: Callable[..., Any]) -> Any:
    result = numba.int64 if function.__annotations__["return"] else numba.void
    return result(
        *(
            numba.int64 if kind is None else numba.types.CPointer(numba.from_dtype(kind))
            for kind in element_types(function)
        )
    )


def _register_instructions(build: Callable[..., Any]) -> None:
    signature = _signature(build)

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return build(builder, *arguments) or context.get_dummy_value()

    def typer(*arguments: Any) -> Any:
        return signature

    # Numba matches a call to the typer's parameters.
    typer.__signature__ = inspect.signature(partial(build, None))  # type: ignore[attr-defined]
    type_callable(build)(lambda context: typer)
    lower_builtin(build, *signature.args)(lower)


def _compiled(function: Callable[..., Any]) -> Any:
    compiled = numba.cfunc(_signature(function), error_model="numpy")(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for item in (*module.functions, *module.global_variables):
        if item.name == compiled.native_name:
            item.name = symbol(function)
        elif not item.is_declaration:
            item.linkage = "internal"
    return module


def object_file() -> bytes:
    for function in _functions_in(words):
        if not function.__name__.startswith("_"):
            _register_instructions(function)
    kernels = []
    for function in chain.from_iterable(map(_functions_in, _MODULES)):
        if hasattr(function, "__wrapped__"):
            kernels.append(function.__wrapped__)
        else:
            register_jitable(error_model="numpy", forceinline=True)(function)
    whole, *others = map(_compiled, kernels)
    for other in others:
        whole.link_in(other)
    # This drops Numba's code for reporting exceptions, which only Numba could link.
    machine = target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(whole, passes)
    needed = [f.name for f in whole.functions if f.is_declaration and f.name[:5] != "llvm."]
    assert not needed, f"a kernel raises or allocates, and so needs {needed}"
    assert " double " not in str(whole), "Numba makes a float of a signed and an unsigned integer"
    code: bytes = machine.emit_object(whole)
    return code


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(object_file())
