"""The record of a column: its hints, its type and its statistics."""

from pydantic import Field

from tablehaul.infer.convention import Convention
from tablehaul.messages import MessageLike
from tablehaul.records.base import Record
from tablehaul.report import ColumnReport

_SPELLING_NAMES = {
    "point": "decimal point",
    "comma": "decimal comma",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
    "nam": "month's name",
}


class Hints(Record):
    """What the user, the source and the table say before any value is read."""

    wanted: str | None = None
    """The type that the column must get, because of --type or a key of another table."""
    format: str = ""
    """How the user says that values of the wanted type are written."""
    expected: str | None = None
    """The type that the table has for it, which it keeps if the values fit."""
    declared: str | None = None
    """Type that the source's format declares, which applies even without values."""
    is_continuous: bool = False
    """Whether a side file says that the column holds numbers, so leading zeros mean nothing."""
    is_unnamed: bool = False
    is_key: bool = False
    """Whether the column is part of the key, so that 1.1 and 1.10 must stay distinct."""
    period_step: str = ""
    """For the names of unpivoted columns, the step that all of them are periods of."""
    is_series: bool = False
    """Whether it has the values of unpivoted periods, among which a letter is a flag."""
    long_name: str = ""
    """Its name, if that has no room for `_flag`."""
    short_name: str = ""
    """The name that it takes in place of that one if it has flags."""
    flag_name: str = ""
    """The name for its flags, if an existing table has settled which of those it is called."""
    earlier: Convention = Field(default_factory=dict)
    """What the table's earlier deliveries have settled."""

    @property
    def allows_padding(self) -> bool:
        """Whether text such as 007 is the number 7, and not a code."""
        return self.is_continuous or self.wanted in ("bigint", "numeric")


class ColumnType(Record):
    """The type decided for a column, and how to read its text."""

    name: str = "text"
    spelling: str = ""
    """How the text writes numbers or dates, such as `comma` or `dmy/`."""
    file_spellings: dict[str, str] = Field(default_factory=dict)
    """Date spelling by file name, for the files that differ from `spelling`."""
    whole_digits: int = 0
    """Most digits before the point. `scale` is the most after it."""
    scale: int = 0
    unit: str = ""
    """Currency or per cent sign that its numbers are written with."""
    has_flags: bool = False
    """Whether some marks say more than "no value", and go into a column of their own."""
    flags_brackets: bool = False
    """Whether a short number in brackets is a flag, and not a negative."""
    null_words: tuple[str, ...] = ()
    """Texts that are NULL although the column is text, as the file's other columns show."""
    quoted_texts: tuple[str, ...] = ()
    """Spellings of NULL, the empty one too, that are text where they are quoted."""
    is_settled: bool = False
    """Whether the column is plainly text, so that further values need not be examined."""
    is_code: bool = False
    """Whether the column is text only because its numbers have leading zeros."""
    is_absent: bool = False
    """Whether the column has no name and no values, so that the table leaves it out."""
    is_open: bool = False
    """Whether the column is text only because it has no values other than markers."""
    problem: MessageLike = ""
    """Why the column is text, where the user would expect another type."""
    convention: Convention = Field(default_factory=dict)
    """How these values are read, as far as they raise the question."""
    example: str = ""
    """A value that the earlier decimal mark or date order cannot read."""

    def answering(self, answers: Convention) -> "ColumnType":
        """Return the type with those of the answers in its convention that are not empty."""
        given = {question: answer for question, answer in answers.items() if answer}
        return self.replace(convention=self.convention | given) if given else self

    @property
    def conversion(self) -> tuple[object, ...]:
        """A key that is equal for types that turn the same values into the same rows."""
        marks = self.has_flags and (self.unit == "%", self.flags_brackets)
        others = tuple(sorted(self.file_spellings.items()))
        nulls = self.null_words, self.quoted_texts
        return self.name, self.spelling, self.is_absent, marks, nulls, *others


class Statistics(Record):
    """What a column turned out to hold, once all its values have been read."""

    has_values: bool = False
    nulls: int = 0
    missing: dict[str, int] = Field(default_factory=dict)
    """How often each missing-value marker became NULL."""
    bounds: tuple[str, str] | None = None
    """Least and greatest value or, for text, length."""
    flags: dict[str, int] | None = None
    """For a column of flags, how often it has each of the first few in sorted order."""


class Column(Record):
    """One column of a plan."""

    name: str
    source_name: str
    description: str = ""
    """What the source says of it, if that is more than its name."""
    position: int
    """Index among the source's columns. Negative if tablehaul adds the column."""
    hints: Hints = Hints()
    type: ColumnType = ColumnType()
    statistics: Statistics = Statistics()
    flags: "Column | None" = None
    """The column that holds this one's flags, and follows it in the table."""

    @property
    def comment(self) -> str:
        """The column's comment in the table: its description or source name, and its unit."""
        text, unit = self.description or self.source_name, self.type.unit
        return f"{text} ({unit})".strip() if unit else text

    def in_file(self, name: str) -> "Column":
        """Return the column as it is read in one of the table's files."""
        if not (spellings := self.type.file_spellings):
            return self
        spelling = spellings.get(name, self.type.spelling)
        return self.replace(type=self.type.replace(spelling=spelling, file_spellings={}))

    def with_hints(self, **changes: object) -> "Column":
        return self.replace(hints=self.hints.replace(**changes))

    def report(self) -> ColumnReport:
        """Return what users are told about the column."""
        spellings = [
            _SPELLING_NAMES.get(spelling) or _SPELLING_NAMES.get(spelling[:3], "")
            for spelling in (self.type.spelling, *self.type.file_spellings.values())
        ]
        bounds = self.statistics.bounds
        is_text = self.type.name == "text"
        return ColumnReport(
            name=self.name,
            source_name=self.source_name,
            type=self.type.name,
            spelling=self.hints.format or ", ".join(filter(None, dict.fromkeys(spellings))),
            unit=self.type.unit,
            missing=self.statistics.missing,
            nulls=self.statistics.nulls,
            flags=self.statistics.flags,
            range=None if is_text else bounds,
            lengths=(int(bounds[0]), int(bounds[1])) if is_text and bounds else None,
        )
