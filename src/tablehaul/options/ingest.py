"""The options of `ingest`."""

import math
import os
import re
import warnings
from datetime import timedelta
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from tablehaul.messages import joined, mention
from tablehaul.options.base import (
    Identifier,
    Names,
    Options,
    Text,
    as_list,
    as_text,
    refusal,
    validation_problems,
)
from tablehaul.options.checks import Checks
from tablehaul.options.fetching import Fetching
from tablehaul.options.outputs import Splitting, format_of
from tablehaul.options.periods import Periods
from tablehaul.options.reading import Reading
from tablehaul.options.snapshots import Snapshots
from tablehaul.records.paths import portable_path
from tablehaul.records.periods import is_dated, step_of

SAMPLE_ADDRESS = "tablehaul:sample"
MAX_RECORD_BYTES = 64 << 20

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhdw]) ?")
_NAME = TypeAdapter(Identifier)
_SIZE = TypeAdapter(ByteSize)
# These options are about the source as a whole, so one table cannot have its own.
_SOURCE_WIDE = {
    *("source", "table", "schema", "select", "sha256", "force", "tables"),
    *("parquet", "csv", "split_to", "max_tables", "max_members", "max_nesting"),
    *("keep", "stale_after", *Fetching.model_fields, *Periods.model_fields),
}
# A table's own value of one of these lists replaces the general one. Other lists add to it.
_REPLACING_LISTS = {"widths", "key", "columns", "names", "unpivot", "into"}
_MODE_OPTIONS = {"changed_files", "reload", *Snapshots.model_fields}


def _clean_source(value: object) -> object:
    """Return the source as text, and strip a URL of the whitespace that pasting often adds."""
    if isinstance(value, list | tuple):
        if (
            not all(isinstance(item, str | os.PathLike) and str(item) for item in value)
            or not value
        ):
            raise ValueError("a list must have one or more addresses or paths")
        return [_clean_source(str(item)) for item in value]
    if not isinstance(value := as_text(value), str):
        return value
    return value.strip() if "://" in value else portable_path(value)


def _trim_pair(pair: str) -> str:
    """Return NAME=VALUE without whitespace around either part."""
    return "".join(part.strip() for part in pair.rpartition("="))


class Cleaning(Options):
    """Which rows and columns to keep, and how to change them."""

    fill_down: Names = []
    """Give each empty cell of this column the last value above it in its file. Repeatable."""
    split_column: list[str] = []
    """COLUMN=NAME,NAME takes a column's values apart, at the separator that stands between the
    names. COLUMN is enough if its own name lists the parts. Repeatable."""
    unpivot: Names = []
    """Turn columns into rows: a name, or a range such as `2019..2023`, `2019..` or `jan..dec`.
    Repeat it, or separate them with commas."""
    into: Names = []
    """NAME,NAME for the two columns that {--unpivot} makes. Unset: period,value for periods, and
    otherwise variable,value."""
    dropna: bool = False
    """Drop the rows that have a NULL, and count them."""
    dropna_columns: Names = []
    """Drop only the rows that have a NULL in this column. Repeatable."""
    columns: Names = []
    """Keep only these columns, in this order. Repeat it, or separate them with commas."""
    rename: list[str] = []
    """OLD=NEW. Repeatable."""
    transform: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None
    """MODULE:FUNCTION or FILE.py:FUNCTION, which maps each chunk, as a DataFrame, to another."""

    @field_validator("rename")
    @classmethod
    def _check_renames(cls, pairs: list[str]) -> list[str]:
        pairs = list(map(_trim_pair, pairs))
        for old, _, new in (pair.rpartition("=") for pair in pairs):
            if not old:
                raise ValueError("must be OLD=NEW")
            _NAME.validate_python(new)
        return pairs

    @model_validator(mode="after")
    def _check_into(self) -> Self:
        if self.into and not self.unpivot:
            raise refusal("{--into} is for {--unpivot}")
        if self.into and (len(self.into) != 2 or not all(self.into)):
            raise refusal("{--into} takes two names, such as year,people")
        return self

    @property
    def reshaping(self) -> dict[str, list[str]]:
        """The options that name the source's columns, which the table may no longer have."""
        given = self.model_dump(include={"fill_down", "split_column", "unpivot"})
        return given | {"into": self.into if self.unpivot else []}


class Limits(Options):
    """How much a run may use, and when it gives up."""

    max_rejects: Annotated[str, BeforeValidator(as_text)] = "1%"
    """How many malformed records may be set aside: a count, or a share, which is rounded up."""
    chunk_size: Text = None
    """How much of the file one COPY takes: a size such as 2MB, up to 64MiB. Unset: one or two
    million values, and at most 6MB."""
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
    def _check_max_rejects(cls, text: str) -> str:
        if not re.fullmatch(r"[0-9]+|[0-9]+(\.[0-9]+)?%", text):
            raise ValueError("must be a count such as 500, or a share such as 2%")
        return text

    @field_validator("chunk_size")
    @classmethod
    def _check_chunk_size(cls, text: str | None) -> str | None:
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
        """Return how many of this number of records --max-rejects allows to be rejected."""
        if self.max_rejects.endswith("%"):
            return math.ceil(Fraction(self.max_rejects[:-1]) * records / 100)
        return int(self.max_rejects)


with warnings.catch_warnings():
    # `schema` is the right word for users, and pydantic's method of that name is deprecated.
    warnings.filterwarnings("ignore", 'Field name "schema"')

    class SourceOptions(Options):
        """The part of `ingest`'s options that finds the source, and says where it goes."""

        source: Annotated[str | list[str], BeforeValidator(_clean_source)] = SAMPLE_ADDRESS
        """A URL, a dataset's page, a bucket, a local file, folder or pattern, or - for standard
        input. Several load as one source. With a date in it, such as `{{date:%Y-%m}}`, each period
        is a delivery. tablehaul:sample is a small file that ships with tablehaul."""
        table: Identifier | None = None
        """The table's name, which keeps its letter case. Several files are loaded as this one
        table. Unset: a table for each file, named after it."""
        schema: Identifier = "public"  # type: ignore[assignment]
        """The schema to load into. It is created if it is missing."""
        select: list[str] = []
        """Load only the members of an archive or folder that match this pattern, such as `*.csv`.
        Repeatable."""
        sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
        """Fail unless the source has this checksum."""
        force: bool = False
        """Load even if nothing changed, or if the delivery is held back as broken, as read
        differently, or as a repeat. Your own checks still apply, and no file is appended twice."""
        stale_after: str | None = None
        """Fail if the source has not changed for this long, such as 90m, 36h or 7d."""
        periods: Periods = Periods()
        """Which periods of a dated address are loaded."""
        fetching: Fetching = Fetching()
        """The login for a web address, and what to do if its answer comes in pages."""
        limits: Limits = Limits()
        """How much a run may use, and when it gives up."""

        @field_validator("source")
        @classmethod
        def _check_source(cls, source: str | list[str]) -> str | list[str]:
            if not source:
                raise ValueError("cannot be empty")
            sources = [source] if isinstance(source, str) else source
            if len({is_dated(one) and step_of(one) for one in sources}) > 1:
                raise ValueError("if one address has a date, all must have one of the same step")
            return source

        @field_validator("stale_after")
        @classmethod
        def _check_duration(cls, text: str | None) -> str | None:
            if text is not None and (_DURATION.sub("", text.strip()) or not text.strip()):
                raise ValueError("must be a time such as 90m, 36h or 7d")
            return text and text.strip()

        @property
        def sources(self) -> list[str]:
            return [self.source] if isinstance(self.source, str) else self.source

        @property
        def is_dated(self) -> bool:
            return is_dated(self.sources[0])

        @property
        def freshness(self) -> timedelta | None:
            """The time of --stale-after."""
            parts = _DURATION.findall(self.stale_after or "")
            seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
            return timedelta(seconds=seconds) if parts else None


class LoadOptions(SourceOptions):
    """The part that says how a table is loaded."""

    mode: Literal["replace", "append", "merge", "history"] | None = None
    """What to do with an existing table: replace its rows; append files that it has not had;
    merge, which updates rows by their key and adds the new ones; or keep a history of each
    key's versions. Unset: replace, or for a dated address append, but only to a table of this
    same source."""
    key: Names = []
    """The column of the primary key, by which a merge or a history finds a row. Repeatable."""
    index: list[str] = []
    """COLUMN, or COLUMN,COLUMN for several together, to make an index on. Repeatable."""
    changed_files: Literal["fail", "replace", "append"] | None = None
    """What an append does with a file that has new content under its old name. To replace its
    rows takes {--file-column}. Unset: fail for a file of a folder, pattern or bucket, and
    otherwise append."""
    reload: bool = False
    """Append files again that the table has had, such as one whose rows were deleted. With
    {--file-column}, their remaining rows are replaced; without it, none may remain."""
    schema_changes: Literal["allow", "fail"] = "allow"
    """Whether a load may add, drop or retype columns of an existing table."""
    loaded_at_column: Identifier | None = None
    """Add a column of this name, with the time of the load that brought or changed each row."""
    keep: Annotated[int, Field(ge=0, le=1000)] | None = None
    """How many earlier versions of a table are kept for `tablehaul rollback`. Unset: 1, or with
    {--no-parquet} none."""
    reading: Reading = Reading()
    """Overrides for what is otherwise worked out from the file, such as the date order, the
    decimal mark, the separator and the columns' types."""
    checks: Checks = Checks()
    """What a delivery must be like, or else it is held back."""
    snapshots: Snapshots = Snapshots()
    """How a merge or a history takes the source's rows."""

    @property
    def load_mode(self) -> str:
        return self.mode or ("append" if self.is_dated else "replace")


class OutputOptions(SourceOptions):
    """The part that says which files are written of a table."""

    parquet: Text = None
    """Where Parquet goes: a folder, or for one table a file ending in .parquet. Unset: under
    TABLEHAUL_HOME."""
    no_parquet: bool = False
    """Write no Parquet."""
    csv: Text = None
    """Write CSV too: to a folder, or for one table a file ending in .csv or .tsv."""
    split_to: Text = None
    """Write train and test files to this folder."""
    splitting: Splitting = Splitting()
    """How rows are split into train and test."""


# Each stage takes one of the base classes.
class IngestOptions(OutputOptions, LoadOptions):
    """What to load, and where to."""

    cleaning: Cleaning = Cleaning()
    """Which rows and columns to keep, and how to change them."""
    tables: dict[str, dict[str, Any]] = {}
    """The options of single tables, by the table's name."""

    def for_table(self, table: str) -> Self:
        """Return these options with the table's own, from `tables`, laid over them."""
        if not (own := self.ungrouped(self.tables.get(table, {}))):
            return self
        values = self.ungrouped(self.model_dump(exclude_defaults=True, exclude={"tables"}))
        if own.get("mode", self.mode) != self.mode:
            values = {name: v for name, v in values.items() if name not in _MODE_OPTIONS}
        if own.get("no_parquet"):
            values.pop("parquet", None)
        added = {option.name for option in self.flat() if option.takes_list} - _REPLACING_LISTS
        checked = self.model_validate(self.grouped(values | own))
        return checked.with_values(
            **{
                name: [*self.value_of(name), *checked.value_of(name)]
                for name in added.intersection(own)
            }
        )

    def own_texts(self, table: str) -> set[str]:
        """Return the texts that `tables` gives a table's options, which no other table gets."""
        own, options = self.ungrouped(self.tables.get(table, {})), self.for_table(table)
        texts: set[str] = set()
        for name in own:
            found, general = as_list(options.value_of(name)), as_list(self.value_of(name))
            adds = isinstance(self.value_of(name), list) and name not in _REPLACING_LISTS
            texts.update(map(str, found[len(general) :] if adds else found))
        return texts

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        for table, own in self.tables.items():
            if general := _SOURCE_WIDE.intersection(self.ungrouped(own)):
                raise ValueError(f"tables: {table}: {min(general)} is for the whole source")
            try:
                self.for_table(table)
            except ValidationError as error:
                parts = ("tables", table, *next(validation_problems(error)))
                raise ValueError(joined(*parts, separator=": ")) from None
        return self

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        mode, snapshots = self.mode, self.snapshots
        if mode in ("merge", "history") and not (self.key or self.tables):
            raise refusal("{--mode:{mode}} needs {--key}", mode=mode)
        if (self.changed_files or self.reload) and mode != "append":
            raise refusal("{--changed-files} and {--reload} are for {--mode:append}")
        if snapshots.delete_missing and mode != "merge":
            raise refusal("{--delete-missing} is for {--mode:merge}")
        if snapshots.latest_by and mode not in ("merge", "history"):
            raise refusal("{--latest-by} is for {--mode:merge} and {--mode:history}")
        if snapshots.as_of and mode != "history":
            raise refusal("{--as-of} is for {--mode:history}")
        return self

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        if not self.is_dated:
            if given := self.periods.model_dump(exclude_defaults=True):
                raise refusal(
                    "{option} is for an address with a date in it, such as {{date:%Y-%m}}",
                    option=mention(min(given)),
                )
            return self
        for name in ("sha256", "as_of", "changed_files", "reload"):
            if self.value_of(name):
                raise refusal("{option} is not for a dated address", option=mention(name))
        return self

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.parquet and self.no_parquet:
            raise refusal("{--parquet} and {--no-parquet} contradict each other")
        if self.reading.row_number and self.reading.file_column == "source_row":
            raise refusal("{--file-column}: source_row is the column of {--row-number}")
        if self.changed_files == "replace" and not self.reading.file_column:
            raise refusal("{--changed-files:replace} needs {--file-column} to find the old rows")
        if self.splitting.head and self.load_mode != "replace":
            raise ValueError(
                "After an append or merge, use `tablehaul split --head N --order-by COLUMN`"
            )
        if self.splitting != Splitting() and not self.split_to:
            raise refusal("The options of a split need {--split-to}")
        for option, place, kinds in (
            ("parquet", self.parquet, "parquet"),
            ("csv", self.csv, "csv tsv"),
        ):
            if (format_of(place or "") or option) not in kinds:
                raise refusal("{option} names a file of another format", option=mention(option))
        if self.schema == "_tablehaul":
            raise refusal("{--schema}: _tablehaul is kept for the ledger")
        return self
