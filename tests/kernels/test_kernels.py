"""The kernels stay within their arrays, give the right answers, and can be interrupted."""

import ctypes
import inspect
import mmap
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_processor import all_kernels

from tablehaul.columnar.column_types import ARROW_TYPES
from tablehaul.documents.json_members import first_members, line_members
from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect, byte_roles
from tablehaul.formats.delimited.ranges import whole_records
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.infer.candidates import Candidates
from tablehaul.infer.nulls import TextCells
from tablehaul.infer.patterns import Patterns, pattern_of
from tablehaul.kernels import calling, fields
from tablehaul.store.postgres.binary import encode
from tablehaul.write.rows.arrow_types import SchemaBuilder, convert_batch
from tablehaul.write.rows.base import Field

LIBC = ctypes.CDLL(None)
PAGE = mmap.PAGESIZE
PLAIN = r"\A-?[0-9]{1,19}(\.[0-9]{1,3})?\Z"
NUMBERS = ["7", "-12", "0.5", "1,234.50", "−3e-2", "9" * 19, "1" * 45 + ".25", "007"]
DATETIMES = ["1/2/24", "99/99/0000", "2024-02-30", "3 März 2024", "2024-01-02T03:04:05.678+01:00"]
VALUES = [*NUMBERS, *DATETIMES, "9:05 pm", "true", "", "NA", "é", "x" * 70]
JSON_PIECES = [*'{}[]",: \\-1.e', '"a"', '"a long key":', "\\u", "\\ud83d", "00e9", "tru", "null"]
JSON_PIECES += ["[" * 63, "1," * 40, '"":1,' * 40, '{"":' * 40, "NaN," * 20, '"' + "\n" * 90]


def fenced(array, at_end):
    """Return a copy of the array that ends or starts at an inaccessible page."""
    pages = -(-array.nbytes // PAGE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * PAGE)
        assert LIBC.mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    start = (pages + 1) * PAGE - array.nbytes if at_end else PAGE
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


def test_a_fence_stops_a_kernel_that_oversteps():
    script = f"""
import ctypes, mmap, numpy as np
from tablehaul.kernels import fields
LIBC, PAGE = ctypes.CDLL(None), {PAGE}
{inspect.getsource(fenced)}
for size in (64, 65):
    print(fields.count_bytes(fenced(np.zeros(64, np.uint8), True), size, 0, 0), flush=True)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "64\n"
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS)


def test_no_kernel_touches_memory_outside_its_arrays(monkeypatch):
    called, compiled = set(), calling.compiled

    def within_fences(function):
        def call(*arguments):
            for at_end in (True, False):
                copies = [fenced(a, at_end) if isinstance(a, np.ndarray) else a for a in arguments]
                result = compiled(function)(*copies)
            for argument, copy in zip(arguments, copies, strict=True):
                if argument is not copy and argument.flags.writeable:
                    argument[...] = copy
            return result

        called.add(function)
        return call

    monkeypatch.setattr(calling, "compiled", within_fences)

    @settings(max_examples=300)
    @given(
        st.lists(st.sampled_from([*'a,"" \t\r\n', '","', "x" * 30, "x" * 61]), max_size=30),
        st.sampled_from([",", " ", ""]),
    )
    def split(pieces, delimiter):
        data, dialect = "".join(pieces).encode(), Dialect(delimiter=delimiter, quote='"')
        whole_records(data, dialect)
        fields.line_signs(np.frombuffer(data, np.uint8), len(data), byte_roles(dialect), ord('"'))
        tokens = Tokens(data, dialect)
        tokens.columns(np.arange(len(tokens)), [2, -1, 0, 1]).validate(full=True)
        tokens.lines_before(np.arange(len(tokens) + 1))

    @settings(max_examples=200)
    @given(st.lists(st.sampled_from(VALUES), min_size=1, max_size=3))
    def read_and_encode(texts):
        values = pa.array([*texts, ""][::-1] + texts)
        TextCells(values, None, 1, [])
        survey = Candidates(values, 1, allow_padding=True, first_year=9900)
        columns = [values] + [
            survey.convert(kind, spelling)
            for kind, spelling in survey.counts()[0].complete_fits()
            if kind in ARROW_TYPES
        ]
        encode(pa.record_batch(columns * 2, ["c"] * len(columns) * 2))

    @given(st.lists(st.none() | st.decimals(-999, 999, places=2).map(str)))
    def export(texts):
        batch = pa.record_batch([pa.array(texts, pa.string())], ["n"])
        typing = SchemaBuilder([Field("n", "numeric")], floats=False)
        typing.observe(batch)
        assert convert_batch(batch, typing.schema)["n"].to_pylist() == [
            t and Decimal(t) for t in texts
        ]

    @settings(max_examples=300)
    @given(st.lists(st.sampled_from(JSON_PIECES), max_size=8))
    def split_objects(pieces):
        for line in ("".join(pieces), f'{{"a":{"".join(pieces)}'):
            line_members(f"{line}\n")
            first_members(f"[{line}", -1)

    for check in (split, read_and_encode, export, split_objects):
        check()
    assert called == set(all_kernels())


@given(st.lists(st.tuples(st.sampled_from([0, 7, 15, 23]), st.text("019/:°±\0a", max_size=3))))
def test_values_share_a_code_exactly_if_they_share_a_pattern(parts):
    texts = ["5" * length + end for length, end in parts]
    found = Patterns(pa.array(texts, pa.string()))
    assert [found.distinct[code] for code in found.codes] == list(map(pattern_of, texts))
    assert len(set(found.distinct)) == len(found.distinct)


@settings(max_examples=500)
@given(
    st.lists(st.none() | st.text("-.019e", max_size=5) | st.from_regex(PLAIN), max_size=3),
    st.sampled_from([(18, 2), (18, 0), (18, 18), (3, 1)]),
)
def test_exported_decimals_are_arrows_own_or_fail_as_they_do(texts, digits):
    batch = pa.record_batch([pa.array(texts, pa.string())], ["n"])
    schema = pa.schema([("n", pa.decimal128(*digits))])
    try:
        expected = batch.cast(schema)
    except pa.ArrowInvalid:
        with pytest.raises(TablehaulError, match="which is no decimal"):
            convert_batch(batch, schema)
    else:
        assert convert_batch(batch, schema) == expected


def test_an_array_of_the_wrong_type_is_refused():
    for array in (np.zeros(8, np.int32), np.zeros(16, np.uint8)[::2]):
        with pytest.raises(TypeError, match="contiguous uint8"):
            fields.count_bytes(array, 8, 0, 0)


def test_ctrl_c_stays_an_interrupt_wherever_it_meets_a_call():
    data = np.zeros(8, np.uint8)
    fields.count_bytes(data, 8, 0, 0)

    def call_until_interrupted(seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while True:
            fields.count_bytes(data, 8, 0, 0)

    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for n in range(200):
            with pytest.raises(KeyboardInterrupt):
                call_until_interrupted(0.001 + n / 1e6)
    finally:
        signal.signal(signal.SIGALRM, earlier)
