"""Training of the model that labels a report's lines.

    python scripts/train_layout.py tables.jsonl.xz
    python scripts/train_layout.py tables.jsonl.xz --hold-out 1/5 held-out.jsonl.xz

Each line of the input is a JSON object with a file's `name`, its `text` as CSV, and `labels`, one
for each record. The labels are from Lan Jiang, Gerardo Vitagliano and Felix Naumann, "Structure
Detection in Verbose CSV Files" (EDBT 2021), and the collections that it builds on, as published in
HPI-Information-Systems/Magritte under the MIT licence. The model has none of the files' text.
"""

import argparse
import csv
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import pycrfsuite
from layout_examples import Generator, Lines, resaved

from tablehaul.layout.features import line_features
from tablehaul.layout.model import WEIGHTS, Label
from tablehaul.layout.outline import Outline

# A total is a record here, since only its sums tell it from one.
_LABELS = {
    "metadata": Label.TITLE,
    "header": Label.HEADER,
    "group": Label.GROUP,
    "data": Label.RECORD,
    "derived": Label.RECORD,
    "notes": Label.NOTE,
}
_SETTINGS = {"c1": 0.2, "c2": 2.0, "max_iterations": 120, "feature.possible_transitions": True}
_RESAVINGS, _GENERATED = 2, 2_000
_NEAR, _END_LINES = range(-12, 13), 60


def lines_of(case: dict[str, Any]) -> Lines:
    records = csv.reader(io.StringIO(case["text"], newline=""))
    rows = ([cell.strip(" \t") for cell in record] for record in records)
    return [
        (_LABELS.get(label, Label.NOTE) if any(row) else None, row)
        for label, row in zip(case["labels"], rows, strict=True)
    ]


def examples(published: list[Lines]) -> Iterator[Lines]:
    """Yield the published reports, versions of them, and generated ones."""
    chance = Random(0)
    yield from published
    for lines in published * _RESAVINGS:
        below = resaved(chance.choice(published), chance) if chance.random() < 0.15 else []
        yield resaved(lines, chance) + [(None, [])] * chance.randint(0, bool(below)) + below
    lone = [
        (label, row[0]) for one in published for label, row in one if label and not any(row[1:])
    ]
    titles, notes = ([t for own, t in lone if own is label] for label in (Label.TITLE, Label.NOTE))
    generator = Generator(chance, titles, notes)
    yield from (generator.report() for _ in range(_GENERATED))


def train(published: list[Lines], path: Path) -> None:
    trainer = pycrfsuite.Trainer("lbfgs", _SETTINGS, verbose=False)
    for lines in examples(published):
        outline = Outline.of([row for _, row in lines])
        labels = [lines[outline.numbers[index]][0] for index in outline.filled(0)]
        # Long files would outweigh the others, and teach that a record is never followed by less.
        others = [
            -1,
            *(n for n, label in enumerate(labels) if label is not Label.RECORD),
            len(labels),
        ]
        kept = sorted({n + step for n in others for step in _NEAR} & set(range(len(labels))))
        kept = kept if len(kept) < 2 * _END_LINES else kept[:_END_LINES] + kept[-_END_LINES:]
        if kept:
            features = line_features(outline)
            trainer.append([features[n] for n in kept], [str(labels[n]) for n in kept])
    trainer.train(str(path))


def fold_of(case: dict[str, Any], folds: int) -> int:
    """Return a file's fold, from 1. A workbook's sheets are alike, and so share one."""
    book = re.split(r"\.(?:xlsx?|ods|zip)_", case["name"])[0]
    return zlib.crc32(book.encode()) % folds + 1


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the model that labels a report's lines.")
    parser.add_argument("labelled", type=Path)
    parser.add_argument(
        "--hold-out", nargs=2, metavar=("K/N", "FILE"), help="write fold K of N here, untrained on"
    )
    parser.add_argument("--to", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    csv.field_size_limit(1 << 30)
    with lzma.open(args.labelled, "rt", encoding="utf-8") as file:
        cases = list(map(json.loads, file))
    if args.hold_out:
        fold, folds = map(int, args.hold_out[0].split("/"))
        with lzma.open(args.hold_out[1], "wt", encoding="utf-8", preset=0) as file:
            file.writelines(f"{json.dumps(c)}\n" for c in cases if fold_of(c, folds) == fold)
        cases = [case for case in cases if fold_of(case, folds) != fold]
    train(list(map(lines_of, cases)), args.to)


if __name__ == "__main__":
    main()
