"""The options that say how a file is read."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from tablehaul.options.base import Identifier, Names, Options, refusal
from tablehaul.options.column_types import DemandedType

_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}


def _parse_character(text: str) -> str:
    """Return the character that the text is or names, which for "none" is the empty string."""
    text = _CHARACTER_NAMES.get(text.lower(), text)
    if len(text) > 1 or not text.isascii() or text in ("\r", "\n", "\0"):
        raise ValueError("must be one ASCII character, or tab, space or none")
    return text


def _parse_delimiter(text: str) -> str:
    """Return the separator that the text is or names, which may be a few symbols such as ::."""
    is_long = re.fullmatch(r"[!#-/:-@\[\]-`{-~]{2,8}", text)
    return text if is_long else _parse_character(text)


def _parse_widths(texts: list[object]) -> list[str]:
    widths = ",".join(map(str, texts)).replace(",", " ").split()
    if not all(re.fullmatch("0*[1-9][0-9]{0,6}", width) for width in widths):
        raise ValueError("must be whole numbers above 0, such as 10,9,4")
    return widths


Character = Annotated[str, AfterValidator(_parse_character)]


class Reading(Options):
    """Overrides for what is otherwise worked out from the file."""

    encoding: str | None = None
    """The text encoding, such as utf-8 or cp1252."""
    delimiter: Annotated[str, AfterValidator(_parse_delimiter)] | None = None
    """The separator: one character, a few symbols such as ::, tab, space (any run of blanks) or
    none (one column)."""
    widths: Annotated[list[int], BeforeValidator(_parse_widths)] = []
    """The widths of fixed-width columns, each with the blanks beside it, such as 10,9,4."""
    quote: Character | None = None
    """The character that encloses a value, or none."""
    escape: Literal["backslash", "none"] | None = None
    """Whether a backslash escapes a quote or the separator within a value."""
    layout: Literal["plain", "report"] | None = None
    """Whether every line below the first is a record, or lines may be titles, group labels and
    notes."""
    skip_lines: Annotated[int, Field(ge=0)] | None = None
    """How many lines stand above the table."""
    skip_footer: Annotated[int, Field(ge=0)] | None = None
    """How many lines stand below the table. All others below the header are then records."""
    header: bool | None = None
    """Whether the table's first row holds the column names."""
    header_rows: Annotated[int, Field(ge=1, le=100)] | None = None
    """How many rows the header takes, with any rows of units and blank ones."""
    pad_short_rows: bool = False
    """Fill a row with too few values up with NULLs, in place of rejecting it."""
    names: Names = []
    """The column names, in order. Repeat it, or separate them with commas."""
    records: Annotated[str, Field(min_length=1)] | None = None
    """Where the records are in JSON or XML, as a path such as `data.items`."""
    flatten: bool = False
    """Make a column of each field of a nested object, such as buyer_city, in place of jsonb."""
    unnest: Names = []
    """Make a table of the items of the nested list at this path, such as `items` or
    `items.options`, with a foreign key to their record. Repeatable."""
    union_columns: bool = False
    """Load files whose columns differ as one table, with NULL where a file lacks a column."""
    type: list[str] = []
    """COLUMN=TYPE, where TYPE is text, boolean, bigint, numeric, date, time, timestamp,
    timestamptz, interval, uuid or jsonb. A format may follow, as in `date:%Y%m%d`,
    `timestamptz:epoch` or `timestamptz:epoch_ms`. A value that does not fit fails the run.
    Repeatable."""
    null: list[str] = []
    """A value that means NULL in every column, such as -999. Repeatable."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates such as 04/01/2021."""
    first_year: Annotated[int, Field(ge=1, le=9900)] | None = None
    """The earliest year that two digits can mean: with 1950, 50 is 1950 and 49 is 2049."""
    decimal_mark: Literal["point", "comma"] | None = None
    """The mark before the decimals, which settles 1,234 and 1.234."""
    floats: bool = False
    """Store decimals as double precision, not as exact numeric."""
    retype: bool = False
    """Forget how the table has been read, and infer it again. A replace also gives the table the
    file's types, even narrower ones."""
    row_number: bool = False
    """Add the column source_row, which numbers the well-formed records from 1, in the file's
    order."""
    file_column: Identifier | None = None
    """Add a column of this name, which holds each row's file."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "ascii")
        except LookupError:
            raise ValueError("is not a text encoding that Python knows") from None
        return name

    @field_validator("type")
    @classmethod
    def _check_types(cls, pairs: list[str]) -> list[str]:
        return [str(DemandedType.parse(pair)) for pair in pairs]

    @model_validator(mode="after")
    def _check_quote(self) -> Self:
        if self.quote and self.quote in (self.delimiter, " ", "\t"):
            raise refusal("{--quote} cannot be a blank or the same as {--delimiter}")
        return self

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if self.widths and (self.quote or self.delimiter not in (None, "", " ")):
            raise refusal(
                "With {--widths}, there is no {--quote}, and {--delimiter} is space or none"
            )
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.names and (self.flatten or self.unnest):
            raise refusal("With {--flatten} or {--unnest}, use {--rename} in place of {--names}")
        return self
