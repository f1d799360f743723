"""The chances of a report's labels are those that the tagger gives for the whole sequence."""

import pycrfsuite
import pytest

from tablehaul.layout.features import line_features
from tablehaul.layout.lines import Grid
from tablehaul.layout.model import WEIGHTS, Chances

GROUP = [["North", "", ""], *([f"shop {n}", str(n * n), "4.5"] for n in range(9)), []]
REPORT = [["Table 1. Sales"], [], ["shop", "units", "price"], *GROUP * 20, ["Source: a survey"]]


@pytest.mark.parametrize("count", [1, 3, 6, len(REPORT)])
def test_chances_are_the_taggers_marginals(count):
    grid, tagger = Grid.of(REPORT[:count]), pycrfsuite.Tagger()
    tagger.open(str(WEIGHTS))
    tagger.set(line_features(grid))
    for n, own in enumerate(Chances(grid).of.values()):
        assert own == pytest.approx({one: tagger.marginal(one.value, n) for one in own}, rel=1e-9)
