"""The sequence model that gives each line of a report its chance of each label.

It is a linear-chain conditional random field, which scripts/train_layout.py trains.
"""

from collections import defaultdict
from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np
import pycrfsuite

from tablehaul.columnar.arrays import Array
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
        labels, chances = _marginals(features)
        self._features = dict(zip(grid.filled(0), features, strict=True))
        self.of: dict[int, dict[Label, float]] = {
            index: dict(zip(labels, own, strict=True))
            for index, own in zip(self._features, chances.tolist(), strict=True)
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


def _marginals(features: list[list[str]]) -> tuple[list[Label], Array]:
    """Return the labels, and each line's chance of each.

    Given a whole report, the tagger takes 50 kB a line. So it weighs each distinct line alone, and
    each pair of labels, and the forward-backward algorithm combines those.
    """
    tagger = _tagger()
    labels = tagger.labels()
    tagger.set([[], []])
    steps = np.array([[tagger.probability([one, other]) for other in labels] for one in labels])

    @cache
    def weigh(line: tuple[str, ...]) -> Array:
        tagger.set([list(line)])
        return np.array([tagger.marginal(label, 0) for label in labels])

    def sweep(lines: Array, steps: Array) -> Array:
        """Return what the lines before each one say about its label."""
        before = np.ones_like(lines)
        for n, line in enumerate(lines[:-1]):
            following = (before[n] * line) @ steps
            before[n + 1] = following / following.sum()
        return before

    own = np.array([weigh(tuple(line)) for line in features]).reshape(-1, len(labels))
    chances = sweep(own, steps) * own * sweep(own[::-1], steps.T)[::-1]
    return list(map(Label, labels)), chances / chances.sum(axis=1, keepdims=True)


def _tagger() -> pycrfsuite.Tagger:
    """Return a new tagger, since one holds the state of its last sequence."""
    tagger = pycrfsuite.Tagger()
    tagger.open(str(WEIGHTS))
    return tagger


@cache
def _weights() -> dict[tuple[str, str], float]:
    return dict(_tagger().info().state_features)
