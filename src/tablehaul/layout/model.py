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

_SHOWN_FEATURES = 3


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

    def reasons(self, lines: list[int], label: Label) -> list[str]:
        """Return the features that speak most for these lines' label, and against records."""
        gains: defaultdict[str, float] = defaultdict(float)
        for features in map(self._features.__getitem__, lines):
            weights = _weights()
            for feature in features:
                gain = weights.get((feature, label), 0) - weights.get((feature, Label.RECORD), 0)
                gains[feature.removeprefix(f"{features[0]}: ")] += gain
        best = sorted(gains, key=gains.__getitem__, reverse=True)[:_SHOWN_FEATURES]
        return [name for name in best if gains[name] > 0]


def _tagger() -> pycrfsuite.Tagger:
    """Return a new tagger, since one holds the state of its last sequence."""
    tagger = pycrfsuite.Tagger()
    tagger.open(str(WEIGHTS))
    return tagger


@cache
def _weights() -> dict[tuple[str, str], float]:
    return dict(_tagger().info().state_features)
