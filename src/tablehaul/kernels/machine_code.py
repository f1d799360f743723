"""The kernels as machine code, which is compiled on first use and kept in the user's cache.

Numba's own cache would make every command import Numba, which takes longer than loading a small
file does. So Numba runs in a process of its own, and llvmlite alone links what it made.
"""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from platformdirs import user_cache_path

from tablehaul.errors import TablehaulError
from tablehaul.runtime.disk import atomic_write

log = logging.getLogger(__name__)

_LINKING = threading.Lock()


def address_of(symbol: str) -> int:
    with _LINKING:
        address: int = _engine().get_function_address(symbol)
    assert address, f"{symbol} was not compiled"
    return address


def target_machine() -> Any:
    """Any processor of this kind, since machines may share a cache."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(opt=3, jit=True)


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_object_file()))
    engine.finalize_object()
    return engine


def _object_file() -> bytes:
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
        with atomic_write(path) as temporary:
            temporary.write_bytes(_digest(code) + code)
    except OSError as error:
        log.warning("Every run will compile again, unless it can write to its cache: %s", error)
    return code


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _compiled() -> bytes:
    log.info("Compiling the reader for this machine, once")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.o")
        done = subprocess.run(
            [sys.executable, "-P", "-m", "tablehaul.kernels.compiling", path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")},
        )
        if not done.returncode:
            return path.read_bytes()
    errors = done.stderr.decode(errors="replace").strip()
    log.debug("%s", errors)
    reason = errors.rpartition("\n")[2] or f"it ended with status {done.returncode}"
    raise TablehaulError(
        f"Numba could not compile the reader: {reason}",
        "Check the installation with `pip check`; --log-level debug shows more.",
    )
