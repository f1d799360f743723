"""The base of the small records that pass between tasks."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def key_of(*parts: object) -> str:
    """A digest that is equal for equal parts, in any process."""
    return hashlib.sha256(to_json(parts)).hexdigest()
