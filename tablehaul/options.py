"""Every option. The command line, the run forms, datasets.yaml and the reference page are all made
from these declarations."""

import math
import os
import re
import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from tablehaul.errors import UsageError

SAMPLE_ADDRESS = "tablehaul:sample"
MAX_NAME_BYTES = 63
MAX_RECORD_BYTES = 64 << 20

ColumnType = Literal[
    "text", "boolean", "bigint", "numeric", "date", "time", "timestamp", "timestamptz"
]

_SIZE = TypeAdapter(ByteSize)
_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}


def _identifier(name: str) -> str:
    if not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"must be 1 to {MAX_NAME_BYTES} bytes long")
    return name


def _character(text: str) -> str:
    text = _CHARACTER_NAMES.get(text.lower(), text)
    if len(text) > 1 or not text.isascii() or text in ("\r", "\n", "\0"):
        raise ValueError("must be one ASCII character, or tab, space or none")
    return text


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, Path | int) else value


def _source(value: object) -> object:
    """What is pasted into a form often has a blank or a line break around it."""
    return value.strip() if isinstance(value, str) and "://" in value else _as_text(value)


Identifier = Annotated[str, AfterValidator(_identifier)]
Character = Annotated[str, AfterValidator(_character)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _none_is_unset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _usage_error(error) from None

    @classmethod
    def flat(cls, group: str | None = None) -> Iterator["Option"]:
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Options):
                yield from field.default.flat(name)
            else:
                yield Option(field.alias or name, field, cls, group)

    @classmethod
    def nested(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Those of the flat options that are this model's, each within its group."""
        values: dict[str, Any] = {}
        for option in cls.flat():
            if option.name in given:
                place = values.setdefault(option.group, {}) if option.group else values
                place[option.name] = given[option.name]
        return values


class Option(NamedTuple):
    name: str
    field: FieldInfo
    model: type[Options]
    """The model that declares it."""
    group: str | None
    """The field under which that model is nested. The command line is flat."""

    @property
    def help(self) -> str:
        return " ".join((self.field.description or "").split())


def problems(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Each wrong option's name and what is wrong, but not its value, which may be a secret."""
    for problem in error.errors():
        names = [str(part) for part in problem["loc"] if part not in ("reading", "limits")]
        yield names[0] if names else "", f"{problem['msg'].removeprefix('Value error, ')}."


def _usage_error(error: ValidationError) -> UsageError:
    lines = [
        f"--{name.replace('_', '-')}: {what}" if name else what for name, what in problems(error)
    ]
    return UsageError("\n".join(lines))


class Reading(Options):
    """Overrides for what is otherwise worked out from the file."""

    encoding: str | None = None
    """The text encoding, such as utf-8 or cp1252."""
    delimiter: Character | None = None
    """The separator: one character, tab, space (any run of blanks) or none (one column)."""
    quote: Character | None = None
    """The character that encloses a value, or none."""
    skip_lines: Annotated[int, Field(ge=0)] | None = None
    """How many lines stand above the table."""
    header: bool | None = None
    """Whether the table's first row holds the column names."""
    names: list[str] = []
    """The column names, in order. Repeat it, or separate them with commas."""
    type: list[str] = []
    """COLUMN=TYPE, where TYPE is text, boolean, bigint, numeric, date, time, timestamp or
    timestamptz. A value that does not fit fails the run. Repeatable."""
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
    row_number: bool = False
    """Add the column source_row, which numbers the loaded rows from 1 in the file's order."""
    file_column: Identifier | None = None
    """Add a column of this name, which holds each row's file."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "ascii")
        except LookupError:
            raise ValueError("is not a text encoding that Python knows") from None
        return name

    @field_validator("names")
    @classmethod
    def _split_names(cls, names: list[str]) -> list[str]:
        return names[0].split(",") if len(names) == 1 else names

    @field_validator("type")
    @classmethod
    def _known_types(cls, pairs: list[str]) -> list[str]:
        known = get_args(ColumnType)
        for pair in pairs:
            column, _, kind = pair.rpartition("=")
            if not column or kind not in known:
                raise ValueError(f"must be COLUMN=TYPE, with one of {', '.join(known)}")
        return pairs

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.quote and self.quote in (self.delimiter, " ", "\t"):
            raise ValueError("--quote cannot be a blank or the same as --delimiter")
        return self


class Limits(Options):
    """How much a run may use, and when it gives up."""

    max_rejects: Annotated[str, BeforeValidator(_as_text)] = "1%"
    """How many malformed records may be set aside: a count, or a share, which is rounded up."""
    chunk_size: Annotated[str | None, BeforeValidator(_as_text)] = None
    """How much of the file one COPY takes: a size such as 2MB, up to 64MiB. Unset: about a million
    values, and at most 8MB."""
    workers: Annotated[int, Field(ge=1, le=64)] | None = None
    """How many chunks load at once, each on its own connection. Unset: the number of processors,
    but 2 to 4."""
    max_tables: Annotated[int, Field(ge=1)] = 50
    """How many tables one source may hold."""
    max_members: Annotated[int, Field(ge=1)] = 100_000
    """How many files may be unpacked from one source."""
    max_nesting: Annotated[int, Field(ge=1)] = 4
    """How deep archives may lie within archives."""

    @field_validator("max_rejects")
    @classmethod
    def _count_or_share(cls, text: str) -> str:
        if not re.fullmatch(r"[0-9]+|[0-9]+(\.[0-9]+)?%", text):
            raise ValueError("must be a count such as 500, or a share such as 2%")
        return text

    @field_validator("chunk_size")
    @classmethod
    def _a_size(cls, text: str | None) -> str | None:
        if text is None:
            return None
        try:
            size = int(_SIZE.validate_python(text))
        except ValidationError:
            size = 0
        if not 0 < size <= MAX_RECORD_BYTES:
            raise ValueError("must be a size such as 4MB, and at most 64MiB")
        return text

    @property
    def chunk_bytes(self) -> int | None:
        return _SIZE.validate_python(self.chunk_size) if self.chunk_size else None

    @property
    def worker_count(self) -> int:
        return self.workers or min(max(os.cpu_count() or 1, 2), 4)

    def rejects_allowed(self, records: int) -> int:
        if self.max_rejects.endswith("%"):
            return math.ceil(Fraction(self.max_rejects[:-1]) * records / 100)
        return int(self.max_rejects)


with warnings.catch_warnings():
    # `schema` is the right word for users, and pydantic's method of that name is deprecated.
    warnings.filterwarnings("ignore", 'Field name "schema"')

    class IngestOptions(Options):
        """What to load, and where to."""

        source: Annotated[str, Field(min_length=1), BeforeValidator(_source)] = SAMPLE_ADDRESS
        """A URL, a dataset's page on Kaggle or UCI, a bucket, a local file, folder or pattern, or -
        for standard input. tablehaul:sample is a small file that ships with tablehaul."""
        table: Identifier | None = None
        """The table's name, exactly as given. Several files are loaded as this one table. Unset: a
        table for each file, named after it."""
        schema: Identifier = "public"  # type: ignore[assignment]
        """The schema to load into. It is created if it is missing."""
        mode: Literal["replace"] | None = None
        """What to do with an existing table. Unset: replace it only if it was last loaded from
        the same source."""
        select: list[str] = []
        """Load only the members of an archive or folder that match this pattern, such as `*.csv`.
        Repeatable."""
        sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
        """Fail unless the source has this checksum."""
        force: bool = False
        """Load even if nothing changed, or if a source without rows would empty the table."""
        parquet: Annotated[str | None, BeforeValidator(_as_text)] = None
        """Where Parquet goes: a folder, or for one table a file ending in .parquet. Unset: under
        TABLEHAUL_HOME."""
        no_parquet: bool = False
        """Write no Parquet."""
        reading: Reading = Reading()
        """Overrides for what is otherwise worked out from the file."""
        limits: Limits = Limits()
        """How much a run may use, and when it gives up."""

        @model_validator(mode="after")
        def _consistent(self) -> Self:
            if self.parquet and self.no_parquet:
                raise ValueError("--parquet and --no-parquet contradict each other")
            if self.reading.row_number and self.reading.file_column == "source_row":
                raise ValueError("--file-column: source_row is the column of --row-number")
            if self.schema == "_tablehaul":
                raise ValueError("--schema: _tablehaul is kept for the ledger")
            return self


class SyncOptions(Options):
    """Which datasets to load, and how many at once."""

    file: Annotated[str | None, BeforeValidator(_as_text)] = None
    """The list of datasets. Unset: datasets.yaml in the working folder, or else in TABLEHAUL_HOME,
    or else the example that ships with tablehaul."""
    only: list[str] = []
    """Load only the dataset of this name. Repeatable."""
    connections: Annotated[int, Field(ge=2)] = 9
    """How many database connections the datasets may hold together. One dataset runs for every
    three."""
    force: bool = False
    """Run each dataset as with its own option force."""


class UpOptions(Options):
    """Where the service listens, on 127.0.0.1. Ports that are given are remembered."""

    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port of Prefect's UI and API. At first: 4200."""
    database_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port of the private database. At first: 15432."""
