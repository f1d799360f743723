"""The sequence model that gives each line of a report its chance of each label.

It is a linear-chain conditional random field, which scripts/train_layout.py trains.
"""

from collections import defaultdict
from enum import StrEnum
from functools import cache
from pathlib import Path

import pycrfsuite

from tablehaul.layout.features import line_features
from tablehaul.layout.lines import Grid

WEIGHTS = Path(__file__).with_name("lines.crfsuite")

_EXPLAINED_LINES, _SHOWN_FEATURES = 10, 3


class Label(StrEnum):
    """What a line is, if it is not blank."""

    RECORD = "record"
    TITLE = "title"
    HEADER = "header"
    GROUP = "group label"
    NOTE = "note"
    TOTAL = "total"
    """Only sums give this one."""


class Chances:
    """The model's view of a grid's lines, by their indexes."""

    def __init__(self, grid: Grid) -> None:
        features = line_features(grid)
        tagger = _tagger()
        tagger.set(features)
        labels = list(map(Label, tagger.labels()))
        self._features = dict(zip(grid.filled(0), features, strict=True))
        self.of: dict[int, dict[Label, float]] = {
            index: {label: tagger.marginal(label.value, n) for label in labels}
            for n, index in enumerate(self._features)
        }

    def reasons(self, lines: list[int], label: Label) -> str:
        """Return the features that speak most for these lines' label, and against records."""
        gains: defaultdict[str, float] = defaultdict(float)
        for kind, form, *others in map(self._features.__getitem__, lines[:_EXPLAINED_LINES]):
            for feature in (form, *others):
                weights = [_weights().get((feature, one), 0) for one in (label, Label.RECORD)]
                name = feature.removeprefix(f"{kind}: ").removeprefix(f"{form}: ")
                gains[name] += weights[0] - weights[1]
        return "; ".join(sorted(gains, key=gains.__getitem__, reverse=True)[:_SHOWN_FEATURES])


def _tagger() -> pycrfsuite.Tagger:
    """Return a new tagger, since one holds the state of its last sequence."""
    tagger = pycrfsuite.Tagger()
    tagger.open(str(WEIGHTS))
    return tagger


@cache
def _weights() -> dict[tuple[str, str], float]:
    return dict(_tagger().info().state_features)
