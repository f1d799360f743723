"""Call kernels as machine code, which is compiled on first use and kept in the user's cache.

Numba's own cache would make every command import Numba, which takes longer than loading a small
file does. So Numba runs in a process of its own, and llvmlite alone links what it made.
"""

import ctypes
import hashlib
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from tablehaul.disk import replacing
from tablehaul.errors import TablehaulError

log = logging.getLogger(__name__)

Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
UInt64s = NDArray[np.uint64]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", int, None)

_LINKING = threading.Lock()


def kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Its parameters are integers and contiguous arrays, as its annotations say."""

    @wraps(function)
    def call(*arguments: Parameters.args, **_: Parameters.kwargs) -> Result:
        result: Result = linked(function)(*arguments)
        return result

    return call


def element_types(function: Callable[..., Any]) -> list[np.dtype[Any] | None]:
    """For each parameter, the type of an array's elements, or nothing for an integer."""
    return [
        None if kind in (int, bool) else np.dtype(get_args(get_args(kind)[-1])[0])
        for name, kind in function.__annotations__.items()
        if name not in ("builder", "return")
    ]


def symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


@cache
def linked(function: Callable[..., Any]) -> Any:
    parameters = [
        ctypes.c_int64 if kind is None else np.ctypeslib.ndpointer(kind, flags="C")
        for kind in element_types(function)
    ]
    result = function.__annotations__["return"] and ctypes.c_int64
    with _LINKING:
        address = _engine().get_function_address(symbol(function))
    return ctypes.CFUNCTYPE(result, *parameters)(address)


def target_machine() -> Any:
    """Any processor of this kind, since machines may share a cache."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(opt=3, jit=True)


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_machine_code()))
    engine.finalize_object()
    return engine


def _machine_code() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    key = _digest(sources + f"{llvm.get_process_triple()} {llvm.llvm_version_info}".encode())
    path = user_cache_path("tablehaul", appauthor=False) / f"kernels-{key.hex()[:16]}"
    with suppress(OSError):
        kept = path.read_bytes()
        # LLVM ends the process if it is given a damaged file.
        if kept[: len(key)] == _digest(code := kept[len(key) :]):
            return code
    code = _compiled()
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(_digest(code) + code)
    except OSError as error:
        log.warning("Every run will compile again, unless it can write to its cache: %s", error)
    return code


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _compiled() -> bytes:
    log.info("Compiling the reader for this machine, once")
    done = subprocess.run(
        [sys.executable, "-P", "-m", "tablehaul.kernels.compiling"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")},
    )
    if done.returncode:
        log.debug("%s", errors := done.stderr.decode(errors="replace").strip())
        reason = errors.rpartition("\n")[2] or f"it ended with status {done.returncode}"
        raise TablehaulError(
            f"Numba could not compile the reader: {reason}",
            "Check the installation with `pip check`.",
        )
    return done.stdout
