"""How many examples the slow property tests try.

DEPTH=10 make test-long   tries ten times as many, which is worth doing after changing a reader.
"""

import os

from hypothesis import settings


def examples(count):
    return settings(max_examples=count * int(os.environ.get("DEPTH", 1)))
