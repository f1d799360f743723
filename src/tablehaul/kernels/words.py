"""What Python cannot say: loads, stores and comparisons of several bytes at once.

Each function here builds LLVM instructions. A kernel calls it without the builder.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from llvmlite import ir

from tablehaul.kernels.types import Bytes

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

BLOCK = 64
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def _instructions(
    build: Callable[Concatenate[Any, Parameters], Result],
) -> Callable[Parameters, Result]:
    return cast("Callable[Parameters, Result]", build)


def _pointer(builder: Any, data: Bytes, at: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def _store_big_endian(builder: Any, out: Bytes, at: int, value: Any) -> None:
    builder.store(builder.bswap(value), _pointer(builder, out, at, value.type), align=1)


@_instructions
def word_at(builder: Any, data: Bytes, at: int) -> int:
    """Eight bytes, of which the first is the lowest."""
    return cast(int, builder.load(_pointer(builder, data, at, _WORD), align=1))


@_instructions
def put_int16(builder: Any, out: Bytes, at: int, value: int) -> None:
    _store_big_endian(builder, out, at, builder.trunc(value, ir.IntType(16)))


@_instructions
def put_int32(builder: Any, out: Bytes, at: int, value: int) -> None:
    _store_big_endian(builder, out, at, builder.trunc(value, ir.IntType(32)))


@_instructions
def put_int64(builder: Any, out: Bytes, at: int, value: int) -> None:
    _store_big_endian(builder, out, at, value)


@_instructions
def copy(builder: Any, data: Bytes, start: int, out: Bytes, at: int, length: int) -> None:
    ends = [builder.gep(out, [at]), builder.gep(data, [start])]
    memcpy = builder.module.declare_intrinsic("llvm.memcpy", [*(end.type for end in ends), _WORD])
    builder.call(memcpy, [*ends, length, ir.IntType(1)(0)])


@_instructions
def block_matches(builder: Any, data: Bytes, at: int, one: int, other: int) -> int:
    """A bit for each byte of a BLOCK, which is set if that is one of these two."""
    block = ir.VectorType(_BYTE, BLOCK)
    values = builder.load(_pointer(builder, data, at, block), align=1)
    matches = []
    for byte in (one, other):
        first = builder.insert_element(block(None), builder.trunc(byte, _BYTE), _WORD(0))
        everywhere = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), BLOCK)(None)
        )
        matches.append(builder.icmp_unsigned("==", values, everywhere))
    return cast(int, builder.bitcast(builder.or_(*matches), _WORD))


@_instructions
def bit_count(builder: Any, word: int) -> int:
    return cast(int, builder.ctpop(word))


@_instructions
def lowest_bit(builder: Any, word: int) -> int:
    return cast(int, builder.cttz(word, ir.IntType(1)(0)))
