"""The benchmark's results as a Markdown table and an SVG chart."""

import statistics

from jobs import JOBS, PEERS, Job
from measuring import Run

Results = dict[str, list[Run]]
"""The runs of each job, by its name."""

_CONTENDERS = {"csv": "tablehaul", "psql": "psql \\copy", **PEERS}


def _median(results: Results, name: str) -> float:
    return statistics.median(run.seconds for run in results[name])


def table(results: Results) -> str:
    """Return the table of each job's time, peak memory and ratio."""
    header = ["job", "name", "time", "memory", "against", "ratio"]
    shown = [job for job in JOBS.values() if job.name in results and job.against in results]
    rows = [header, ["---"] * len(header), *(_cells(job, results) for job in shown)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(job: Job, results: Results) -> list[str]:
    seconds = _median(results, job.name) - (_median(results, job.less) if job.less else 0)
    megabytes = max(run.megabytes for run in results[job.name])
    yardstick, base = JOBS[job.against], _median(results, job.against)
    return [
        job.label,
        f"`{job.name}`",
        f"{seconds:.1f} s",
        f"{megabytes:,.0f} MB" if megabytes else "",
        f"{f'`{yardstick.name}`' if yardstick.against else yardstick.label}, {base:.1f} s",
        f"{seconds / base:.2f}×",
    ]


def chart(results: Results, rows: int) -> str:
    """Return an SVG bar chart of each contender's time on the plain CSV."""
    times = sorted((_median(results, n), label) for n, label in _CONTENDERS.items() if n in results)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{50 + 28 * len(times)}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="24" font-weight="bold">Seconds to load {rows:,} sales rows</text>',
    ]
    for index, (seconds, contender) in enumerate(times):
        top, width = 40 + 28 * index, round(410 * seconds / times[-1][0])
        colour = "#1f6feb" if contender == "tablehaul" else "#9aa4af"
        lines += [
            f'<text x="242" y="{top + 15}" text-anchor="end">{contender}</text>',
            f'<rect x="250" y="{top}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{258 + width}" y="{top + 15}">{seconds:.1f}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
