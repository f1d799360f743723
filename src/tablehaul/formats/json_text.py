"""Nested values as the JSON text that PostgreSQL's jsonb takes."""

import json
from typing import Any


class Number(str):
    """A JSON number as it was written, which no float would keep exactly."""


def spelled(value: object) -> str:
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


def json_text(value: Any) -> str:
    """JSON has no NaN or infinity, so those are text, as are dates and decimals."""
    if isinstance(value, dict):
        pairs = (f"{json_text(spelled(key))}:{json_text(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(json_text, value)) + "]"
    if isinstance(value, Number):
        return value
    if isinstance(value, str):
        # jsonb has no NUL. Left unescaped, it is removed and counted like any other.
        parts = (json.dumps(part, ensure_ascii=False)[1:-1] for part in value.split("\0"))
        return '"' + "\0".join(parts) + '"'
    try:
        return json.dumps(value, allow_nan=False, default=spelled)
    except ValueError:
        return json.dumps(str(value))
