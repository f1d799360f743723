"""Flattening of a GeoJSON feature into a record with a key for each property."""

from typing import Any

import numpy as np

from tablehaul.documents.json_reader import RepeatedKeys
from tablehaul.formats.json.blocks import Field, Fields, fields_within

GEOMETRY = "geometry"


def is_feature(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and str(record.get("type")).strip().lower() == "feature"
        and GEOMETRY in record
        and isinstance(record.get("properties"), dict | None)
    )


def flattened(record: Any) -> Any:
    """Return a feature with its properties as its own keys, and any other record as it is."""
    if not is_feature(record):
        return record
    properties = record.get("properties") or {}
    flat = {
        f"properties_{key}" if key.lower() == GEOMETRY else key: value
        for key, value in properties.items()
    }
    taken = set(map(str.lower, flat))
    own = {
        f"feature_{key}" if key.lower() in taken else key: value
        for key, value in record.items()
        if key not in ("type", "properties")
    }
    ids = {key: own.pop(key) for key in ("id", "feature_id") if key in own}
    flat = ids | flat | own
    has_repeats = isinstance(record, RepeatedKeys) or isinstance(properties, RepeatedKeys)
    return RepeatedKeys(flat) if has_repeats else flat


def flattened_fields(features: Fields, length: int) -> Fields | None:
    """Flatten a block as if it were one feature, or return None if its records differ in that."""
    if any(key not in features or len(features[key].rows) < length for key in ("type", GEOMETRY)):
        return None
    kind, *others = features["type"].texts.unique().to_pylist()
    properties = fields_within(features["properties"]) if "properties" in features else {}
    whole = features | {"type": kind, "properties": properties}
    if others or properties is None or not is_feature(whole):
        return None
    flat: Fields = flattened(whole)
    if len(flat) < len(whole) - 2 + len(properties):
        return None  # Two keys have got one name.
    # A feature's own key is renamed only in the records that have a property of its name.
    by_lower = {key.lower(): field for key, field in properties.items() if key.lower() != GEOMETRY}
    own = features.keys() - {"type", "properties"}
    renamed = (key for key in own if flat.get(key) is not features[key])
    return flat if all(_covers(by_lower.get(k.lower()), features[k]) for k in renamed) else None


def _covers(one: Field | None, other: Field) -> bool:
    return one is not None and bool(np.isin(other.rows, one.rows).all())
