"""What a run shows on standard error: progress bars on a terminal, and log lines elsewhere."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from tablehaul.messages import printable
from tablehaul.runtime import progress

_PREFECT_NOISE = re.compile(r"^Finished in state Failed|^Still processing|Retry \d+/\d+ will start")


class _Formatter(logging.Formatter):
    def __init__(self, *, verbose: bool) -> None:
        super().__init__()
        self._verbose = verbose

    def format(self, record: logging.LogRecord) -> str:
        task = getattr(record, "task_run_name", None)
        message = printable(record.getMessage().replace("\n", " "))
        prefix = f"{task}: " if task else ""
        line = f"{self.formatTime(record)} {record.levelname:<7} {prefix}{message}"
        if self._verbose and record.exc_info:
            line += f"\n{self.formatException(record.exc_info)}"
        return line


class _StandardError(logging.Handler):
    """Looks the stream up each time, because the progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect tells of one failure four times, and the command ends with it anyway."""
    if not record.name.startswith("prefect"):
        return True
    is_failure = record.name.endswith("_runs") and record.levelno >= logging.ERROR
    return not is_failure and not _PREFECT_NOISE.search(record.getMessage())


@contextmanager
def reporting(
    level: str | None, log_file: Path | None, *, verbose: bool
) -> Iterator[Callable[[], None]]:
    """Yield a function to call once Prefect is imported, since that sets up logging its own way."""
    console = Console(stderr=True)
    on_terminal = sys.stderr.isatty() and not console.is_dumb_terminal
    handlers: list[logging.Handler] = [_StandardError()]
    handlers[0].setLevel((level or ("warning" if on_terminal else "info")).upper())
    handlers[0].addFilter(lambda record: not hasattr(record, "in_summary"))
    if not verbose:
        handlers[0].addFilter(_is_news)
    if log_file:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(log_file, encoding="utf-8"))
        handlers[1].setLevel((level or "info").upper())

    def take_over() -> None:
        for handler in handlers:
            handler.setFormatter(_Formatter(verbose=verbose))
        logging.getLogger().handlers = handlers
        logging.getLogger("tablehaul").setLevel("DEBUG" if level == "debug" else "INFO")

    with ExitStack() as stack:
        if on_terminal:
            stack.enter_context(_bars(console))
        yield take_over


@contextmanager
def _bars(console: Console) -> Iterator[None]:
    bars = Progress(
        SpinnerColumn(finished_text="✓"),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeElapsedColumn(),
        console=console,
        redirect_stdout=False,
    )
    starting = bars.add_task("Starting", total=None)

    @contextmanager
    def bar(label: str, total: int | None) -> Iterator[progress.Advance]:
        bars.update(starting, visible=False)
        task = bars.add_task(printable(label), total=total)
        yield lambda size: bars.advance(task, size)
        done = bars.tasks[task].completed
        bars.update(task, total=done, completed=done, visible=done > 0)

    token = progress.display.set(bar)
    try:
        with bars:
            try:
                yield
            finally:
                bars.update(starting, visible=False)
    finally:
        progress.display.reset(token)
