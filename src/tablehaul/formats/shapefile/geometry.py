"""A shape as a GeoJSON geometry.

pyshp's own conversion leaves out heights, refuses a ring without area, and may lose a hole.
"""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import shapefile

from tablehaul.documents.json_values import json_text
from tablehaul.errors import Damage

Line = Sequence[tuple[float, ...]]
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def flat_type(shape_type: int) -> int:
    """Return a type of shape without its heights and measures, such as POINT for POINTZ."""
    return shape_type % 10


def geojson(shape: Any) -> str:
    kind, coordinates = _geometry(shape)
    try:
        text = _encode(coordinates)
    except ValueError:
        text = json_text(coordinates)  # JSON has no NaN.
    return f'{{"type":"{kind}","coordinates":{text}}}'


def _geometry(shape: Any) -> tuple[str, object]:
    kind, points = flat_type(shape.shapeType), shape.points
    if heights := getattr(shape, "z", None):
        points = [(*point[:2], z) for point, z in zip(points, heights, strict=True)]
    if kind == shapefile.POINT:
        return "Point", points[0]
    if kind == shapefile.MULTIPOINT:
        return "MultiPoint", points
    edges = [*shape.parts, len(points)]
    if edges[0] or edges != sorted(edges):
        raise Damage(f"shape {shape.oid + 1:,} has parts outside its points")
    lines = [points[start:end] for start, end in pairwise(edges) if start < end]
    is_polygon = kind == shapefile.POLYGON
    name, parts = ("Polygon", _polygons(lines)) if is_polygon else ("LineString", lines)
    return (name, parts[0]) if len(parts) == 1 else (f"Multi{name}", parts)


def _polygons(rings: list[Line]) -> list[list[Line]]:
    """Group rings. One that runs anticlockwise is a hole in the smallest other ring around it."""
    if len(rings) == 1:
        return [rings]
    areas = [shapefile.signed_area(ring) if len(ring) > 2 else 0 for ring in rings]
    outer = sorted((-area, n) for n, area in enumerate(areas) if area < 0)
    boxes = {n: shapefile.ring_bbox(rings[n]) for _, n in outer}
    polygons = {n: [ring] for n, ring in enumerate(rings)}
    for hole, ring in enumerate(rings):
        if areas[hole] <= 0:
            continue
        # A hole may touch its polygon's edge at a corner, but not along a side.
        other = next((point for point in ring if point[:2] != ring[0][:2]), ring[0])
        x, y = (ring[0][0] + other[0]) / 2, (ring[0][1] + other[1]) / 2
        around = [
            n
            for area, n in outer
            if area >= areas[hole] and shapefile.bbox_overlap(boxes[n], (x, y, x, y))
        ]
        # With one outer ring, the test of each of its sides for each hole is spared.
        owners = (n for n in around if len(outer) == 1 or _contains(rings[n], x, y))
        if (owner := next(owners, None)) is not None:
            polygons[owner] += polygons.pop(hole)
    return list(polygons.values())


def _contains(ring: Line, x: float, y: float) -> bool:
    return bool(shapefile.ring_contains_point(ring, (x, y)))
