"""Nested Python values as the JSON text that PostgreSQL's jsonb takes."""

import json
from typing import Any

_encode = json.JSONEncoder(ensure_ascii=False).encode


class Number(str):
    """A JSON number as it was written, which a float would not keep exactly."""

    __slots__ = ()


def json_text(value: Any) -> str:
    """Return a value as JSON. What JSON lacks, such as NaN, dates and decimals, becomes strings."""
    if isinstance(value, Number):
        return value
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, dict):
        pairs = [f"{_string(_text(key))}:{json_text(item)}" for key, item in value.items()]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(json_text, value)) + "]"
    if hasattr(value, "tolist"):
        return json_text(value.tolist())  # A DataFrame may hold NumPy's arrays and numbers.
    try:
        return json.dumps(value, allow_nan=False, default=_text)
    except ValueError:
        return json.dumps(str(value))


def _string(text: str) -> str:
    if "\0" not in text:
        return _encode(text)
    # jsonb has no NUL. Left unescaped, it is removed and counted like any other.
    return '"' + "\0".join(_encode(part)[1:-1] for part in text.split("\0")) + '"'


def _text(value: object) -> str:
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)
