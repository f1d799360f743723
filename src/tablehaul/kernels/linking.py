"""Call a kernel from Python."""

import ctypes
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from tablehaul.kernels.types import Bytes, Int32s, Int64s, UInt64s

_ELEMENTS: dict[Any, Any] = {
    Bytes: np.uint8,
    Int32s: np.int32,
    Int64s: np.int64,
    UInt64s: np.uint64,
    int: None,
    bool: None,
}

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", int, None)


def kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Its parameters are integers and contiguous arrays, as its annotations say."""

    @wraps(function)
    def call(*arguments: Parameters.args, **_: Parameters.kwargs) -> Result:
        result: Result = linked(function)(*arguments)
        return result

    return call


def element_types(function: Callable[..., Any]) -> list[Any]:
    """For each parameter, the type of an array's elements, or nothing for an integer."""
    kinds = function.__annotations__.items()
    return [_ELEMENTS[kind] for name, kind in kinds if name not in ("builder", "return")]


def symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


@cache
def linked(function: Callable[..., Any]) -> Any:
    # A run that finds its table unchanged needs no LLVM.
    from tablehaul.kernels.machine_code import address_of

    kinds = element_types(function)
    parameters = [ctypes.c_void_p if kind else ctypes.c_int64 for kind in kinds]
    result = function.__annotations__["return"] and ctypes.c_int64
    native = ctypes.CFUNCTYPE(result, *parameters)(address_of(symbol(function)))

    def call(*arguments: Any) -> Any:
        pairs = zip(arguments, kinds, strict=True)
        return native(*[_pointer(value, kind) if kind else value for value, kind in pairs])

    return call


def _pointer(array: NDArray[Any], kind: Any) -> int:
    """NumPy's ndpointer would check this within ctypes, which turns Ctrl-C into an error."""
    if array.dtype != kind or not array.flags.c_contiguous:
        raise TypeError(f"a kernel needs contiguous {kind.__name__}")
    return array.ctypes.data
