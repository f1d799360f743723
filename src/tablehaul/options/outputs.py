"""The options of `export`, `split` and `profile`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tablehaul.options.base import Name, Names, Options, Text, as_text, refusal

Format = Literal["parquet", "csv", "tsv"]

_SUFFIXES: dict[str, Format] = {"parquet": "parquet", "pq": "parquet", "csv": "csv", "tsv": "tsv"}


def format_of(path: str) -> Format | None:
    """Return the format that a path's suffix stands for, or None if it is not a known one."""
    return _SUFFIXES.get(path.rpartition(".")[2].lower())


def _check_share_or_count(size: float) -> float:
    if size >= 1 and not size.is_integer():
        raise ValueError("must be a share below 1, or a whole number of rows")
    return size


Destination = Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
Size = Annotated[float, Field(gt=0), AfterValidator(_check_share_or_count)]
# A URL given here by mistake would put its password in Prefect's records, so it is refused.
VariableName = Annotated[str, Field(pattern=r"^\w+$")]


class ExportOptions(Options):
    """What to export, and where to."""

    table: Name | None = None
    """A table or view, such as orders or shop.orders."""
    query: str | None = None
    """A query, in place of a table."""
    to: Destination
    """A file ending in .parquet, .csv or .tsv, on disk or at a URL such as s3://bucket/a.parquet.
    With partitions or {--incremental}, a folder."""
    append: bool = False
    """Add the rows to what is there."""
    incremental: Name | None = None
    """Add to a folder only the rows that are past the last export's greatest value of this
    column."""
    partition_by: Names = []
    """Write a folder for each value of this column, as Hive does. Repeatable."""
    format: Format | None = None
    """Unset: by the file's suffix, and for a folder, parquet."""
    floats: bool = False
    """Write numeric columns to Parquet as doubles, which NumPy takes, not as exact decimals."""
    source_names: bool = False
    """Name the columns as their source did."""
    for_spreadsheet: bool = False
    """Write CSV with a byte order mark, and ' before text that looks like a formula."""
    compression: Literal["zstd", "snappy", "gzip", "brotli", "none"] = "zstd"
    """How Parquet is compressed."""
    engine: Literal["pyarrow", "fastparquet"] = "pyarrow"
    """What writes Parquet."""
    batch_size: Annotated[int, Field(ge=1)] | None = None
    """How many rows are written at a time, as one row group of Parquet. Unset: about 32 MB."""
    database_variable: VariableName | None = None
    """The name of an environment variable that holds the SQLAlchemy URL of another database."""

    @property
    def file_format(self) -> Format:
        return self.format or format_of(self.to) or "parquet"

    @property
    def adds_rows(self) -> bool:
        """Whether the destination keeps the rows that it has."""
        return self.append or bool(self.incremental)

    @property
    def writes_folder(self) -> bool:
        return bool(self.partition_by or self.incremental)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise refusal("Give either a TABLE or {--query}")
        if not (self.format or format_of(self.to) or self.writes_folder):
            raise refusal("{--to} must end in .parquet, .csv or .tsv, or have a {--format}")
        if self.file_format == "parquet" and self.for_spreadsheet:
            raise refusal("{--for-spreadsheet} is for CSV and TSV")
        if self.file_format != "parquet" and (self.floats or self.engine != "pyarrow"):
            raise refusal("{--floats} and {--engine} are for Parquet")
        return self


class Splitting(Options):
    """How rows are split into train and test."""

    test_size: Size | None = None
    """The test part: a share, which is rounded up, or a number of rows. Unset: 0.2."""
    validation_size: Size | None = None
    """Write a validation part too, of this share or number of rows."""
    seed: int = 0
    """The same rows and seed give the same split."""
    stratify: Name | None = None
    """Keep the shares of this column's values the same in each part."""
    group: Name | None = None
    """Keep the rows that share a value of this column in one part."""
    head: Annotated[int, Field(ge=1)] | None = None
    """Train on this many rows from the start, and test on the rest."""
    class_column: Name | None = None
    """The column whose shares the summary shows. Unset: the one to stratify by, one with a name
    such as class or label, or the last."""
    format: Literal["csv", "parquet"] = "csv"
    """The format of the parts."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.head and (self.test_size or self.stratify or self.group):
            raise refusal("{--head} does not go with {--test-size}, {--stratify} or {--group}")
        return self


class SplitOptions(Options):
    """What to split, and where to."""

    table: Name
    """A table or view, such as orders or shop.orders."""
    to: Destination
    """The folder for train and test."""
    order_by: Names = []
    """The column whose order {--head} follows, since a table has none. Repeatable."""
    floats: bool = False
    """Write numeric columns to Parquet as doubles, which NumPy takes, not as exact decimals."""
    splitting: Splitting = Splitting()
    """How rows are split into train and test."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.splitting.head and not self.order_by:
            raise refusal("A table has no order, so {--head} needs {--order-by}")
        if self.floats and self.splitting.format != "parquet":
            raise refusal("{--floats} is for {--format:parquet}")
        return self


class ProfileOptions(Options):
    """What to profile, and where to."""

    table: Name
    """A table or view, such as orders or shop.orders."""
    to: Text = None
    """The HTML file. Unset: TABLE-profile.html, in the working folder."""
