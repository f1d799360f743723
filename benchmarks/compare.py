"""Run tablehaul and its peers in turn on one server, and print medians, ratios and peak memory.

It needs TABLEHAUL_DATABASE_URL and PREFECT_API_URL. `make bench` provides scratch servers.
"""

import argparse
import importlib
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

from figures import Results, chart, table
from files import FULL_ROWS, Files, in_child, served
from jobs import JOBS, Job
from measuring import Run
from steps import Steps


def with_yardsticks(names: list[str]) -> list[Job]:
    """Return these jobs and those that their rows need, in the order in which they run."""
    needed = {other for name in names for other in (name, JOBS[name].against, JOBS[name].less)}
    return [job for job in JOBS.values() if job.name in needed]


def run_rounds(steps: Steps, names: list[str], rounds: int) -> Results:
    """Run all the jobs once, and the repeated ones in each further round."""
    results: Results = {}
    last_writer = ""

    def run(job: Job) -> Run:
        nonlocal last_writer
        if job.after and job.after != last_writer:
            run(JOBS[job.after])
        print(job.name, end=": ", file=sys.stderr, flush=True)
        found = job.step(steps)
        print(f"{found.seconds:.2f} s, {found.megabytes:.0f} MB", file=sys.stderr)
        last_writer = last_writer if job.only_reads else job.name
        return found

    for _ in range(rounds):
        for job in with_yardsticks(names):
            results.setdefault(job.name, []).append(run(job))
        names = [name for name in names if JOBS[name].is_repeated]
    return results


def compile_kernels() -> None:
    """Fill Numba's cache, so that no timed command compiles."""
    from tablehaul import kernels
    from tablehaul.kernels.calling import compiled, kernel

    for module in pkgutil.iter_modules(kernels.__path__, "tablehaul.kernels."):
        for function in vars(importlib.import_module(module.name)).values():
            if getattr(function, "__code__", None) is kernel(compile_kernels).__code__:
                compiled(function.__wrapped__)


def main() -> None:
    """Run the chosen jobs, and print the table."""
    rows = [name for name, job in JOBS.items() if job.against]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the Python of an environment with peers.txt")
    parser.add_argument("--rows", type=int, default=FULL_ROWS, help="of sales; the rest go by it")
    parser.add_argument("--rounds", type=int, default=3, help="of the main jobs")
    parser.add_argument(
        "--jobs", nargs="+", choices=rows, default=rows, metavar="NAME", help="of %(choices)s"
    )
    parser.add_argument("--chart", type=Path, help="where to write an SVG chart")
    options = parser.parse_args()
    if not shutil.which("7z"):
        sys.exit("The benchmark needs 7-Zip's command 7z, which Debian has in p7zip-full.")
    in_child(compile_kernels)
    with tempfile.TemporaryDirectory(prefix="tablehaul-bench-") as name, served(Path(name)) as url:
        steps = Steps(Files(Path(name), url, options.rows), options.peers.absolute())
        JOBS["tiny"].step(steps)  # The first run creates the ledger, and compiles bytecode.
        results = run_rounds(steps, options.jobs, options.rounds)
    print(table(results))
    if options.chart:
        options.chart.write_text(chart(results, options.rows), encoding="utf-8")


if __name__ == "__main__":
    main()
