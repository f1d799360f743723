"""The workloads' files, written when a job first needs them, and served on loopback."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from workloads import Workload

FULL_ROWS = 5_000_000
_LEAST_ROWS = 100


class Recipe(NamedTuple):
    """How a workload is made."""

    write: Callable[..., Workload]
    basis: "int | Recipe"
    """The number of rows at full size, or the workload that this is a variant of."""


class Files:
    """The workloads that have been written, at one scale."""

    def __init__(self, folder: Path, url: str, rows: int) -> None:
        self.folder = folder
        self.url = url
        self._rows = rows
        self._written: dict[Recipe, Workload] = {}

    def __getitem__(self, recipe: Recipe) -> Workload:
        arguments: list[object]
        if isinstance(recipe.basis, int):
            rows = max(_LEAST_ROWS, recipe.basis * self._rows // FULL_ROWS)
            key, arguments = recipe._replace(basis=rows), [self.folder, rows]
        else:
            key, arguments = recipe, [self[recipe.basis]]
        if key not in self._written:
            self._written[key] = in_child(recipe.write, *arguments)
        return self._written[key]


def in_child(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function in another process, as a command's peak memory starts at this one's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        """Log no request."""


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """Serve a folder on the loopback interface, and yield its URL."""
    handler = partial(_QuietHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
