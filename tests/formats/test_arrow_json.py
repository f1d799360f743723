"""Whole arrays get the JSON that their values would get one by one."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tablehaul.documents.json_values import json_text
from tablehaul.formats.spool.arrow_json import float_texts, json_texts

TEXTS = st.text('a"\\\0\n\x1f\x7f é\u2028😀', max_size=3)
LEAVES = [
    (pa.null(), st.none()),
    (pa.bool_(), st.booleans()),
    (pa.int8(), st.integers(-128, 127)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float32(), st.floats(width=32)),
    (pa.float64(), st.floats()),
    (pa.string(), TEXTS),
    (pa.large_string(), TEXTS),
    (pa.binary(), st.binary(max_size=2)),
    (pa.date32(), st.dates()),
]


def containers(members):
    """Return a strategy for nested types, each with a strategy for its values."""

    def lists(member):
        kind, items = member[0], st.none() | member[1]
        return st.sampled_from(
            [
                (pa.list_(kind), st.lists(items, max_size=3)),
                (pa.large_list(kind), st.lists(items, max_size=3)),
                (pa.list_(kind, 2), st.lists(items, min_size=2, max_size=2)),
                (pa.map_(pa.string(), kind), st.dictionaries(TEXTS, items, max_size=2)),
            ]
        )

    def struct(fields):
        values = {name: st.none() | own for name, (_, own) in fields.items()}
        return pa.struct({n: kind for n, (kind, _) in fields.items()}), st.fixed_dictionaries(
            values
        )

    names = st.sampled_from(["a", 'b"', "é"])
    return members.flatmap(lists) | st.dictionaries(names, members, max_size=3).map(struct)


@given(st.recursive(st.sampled_from(LEAVES), containers, max_leaves=4), st.data())
def test_nested_values(member, data):
    kind, values = member
    rows = data.draw(st.lists(st.none() | values, min_size=1, max_size=6))
    array = pa.array(rows, kind).slice(data.draw(st.integers(0, len(rows))))
    items = array.to_pylist(maps_as_pydicts="strict")
    expected = [None if item is None else json_text(item) for item in items]
    assert json_texts(array).to_pylist() == expected


def test_doubles_are_written_as_python_writes_them():
    draw = np.random.default_rng(0)
    numbers = np.concatenate(
        [
            np.frombuffer(draw.bytes(8_000), float),
            draw.random(10_000) * 10.0 ** draw.integers(-8, 20, 10_000),
            draw.integers(-(2**53), 2**53, 10_000) / 2.0 ** draw.integers(0, 70, 10_000),
            [0.0, -0.0, 1e-4, 1e16, np.inf],
        ]
    )
    assert float_texts(numbers).to_pylist() == list(map(repr, numbers.tolist()))
