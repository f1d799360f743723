"""Base class of the records, and the digests that key them."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json


class Record(BaseModel):
    """A small, immutable value that can be pickled and written as JSON."""

    # Most runs use few of the records, so each builds its validator on first use.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def key_of(*parts: object) -> str:
    """Return a digest that is equal for equal parts, in any process."""
    return hashlib.sha256(to_json(parts)).hexdigest()
