"""What a table's deliveries have settled, and reading a further one in the same way."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Self

from pydantic import Field

from tablehaul.infer.column import Column, ColumnType
from tablehaul.infer.convention import (
    DECIMAL_MARK,
    DOUBT,
    FLAGS,
    FORMER_COMMA,
    Convention,
    depends_on_program,
    shared_answers,
)
from tablehaul.options import Reading
from tablehaul.plan.flag_names import with_earlier_names
from tablehaul.plan.planning import sample_types
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import Record


class Contradiction(NamedTuple):
    """A question that a column's values answer differently than its earlier ones did."""

    column: Column
    question: str
    earlier: str


class Conventions(Record):
    """How a table is read, as `loads.habits` records it."""

    columns: dict[str, Convention] = Field(default_factory=dict)
    style: str = ""
    """The `style` of the latest delivery's plan."""
    first_year: int | None = None
    code_pages: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()
    """The `unnamed_widths` of the latest file that had any."""
    untyped: tuple[str, ...] = ()
    """The columns that are text only because they have had no value."""
    source: "Conventions | None" = None
    """How the source is read before a transform gets it."""
    types: dict[str, str] = Field(default_factory=dict)
    """The types of such a source's columns, which no table has."""
    function: str = ""
    """The transform's digest."""

    def for_style(self, style: str) -> Self:
        """Return what still holds for files of this style."""
        if style == self.style:
            return self

        def kept(convention: Convention) -> Convention:
            found = {q: answer for q, answer in convention.items() if not depends_on_program(q)}
            had_comma = convention.get(DECIMAL_MARK) in ("comma", FORMER_COMMA)
            return found | {DECIMAL_MARK: FORMER_COMMA} if had_comma else found

        columns = {name: kept(convention) for name, convention in self.columns.items()}
        return self.replace(columns=columns, style=style)

    def forgotten(self) -> "Conventions":
        """Return the conventions as --retype leaves them."""
        return Conventions(untyped=self.untyped)

    def named(self, plan: Plan, existing: Collection[str]) -> Plan:
        """Return the plan whose long-named columns are called as the `existing` ones are."""
        flagged = {name for name, convention in self.columns.items() if FLAGS in convention}
        return plan.replace(columns=with_earlier_names(plan.columns, existing, flagged))

    def apply(self, plan: Plan, types: Mapping[str, str], earlier: Reading | None = None) -> Plan:
        """Return the plan that reads its columns as before, and as the `types` that they have.

        `earlier` has the last load's options, if types may change. A new option may then settle
        what was in doubt.
        """
        shared, reading = shared_answers(self.columns.values()), plan.reading
        is_asked = earlier is not None and any(
            getattr(reading, option) != getattr(earlier, option)
            for option in reading.model_dump(exclude_defaults=True, exclude={"type"})
        )
        wants_floats = earlier is not None and reading.floats and not earlier.floats

        def adapt(column: Column) -> Column:
            convention = shared | self.columns.get(column.name, {})
            expected = None if column.name in self.untyped else types.get(column.name)
            if earlier is None:
                convention.pop(DOUBT, None)
            is_reopened = expected == "text" and DOUBT in convention and is_asked
            if column.hints.wanted or is_reopened or (expected == "numeric" and wants_floats):
                expected = None
            # Plain values are JSON too, where earlier files had nested ones.
            declared = "jsonb" if expected == "jsonb" else column.hints.declared
            column = column.with_hints(earlier=convention, expected=expected, declared=declared)
            return column.replace(type=ColumnType())

        first_year = reading.first_year or self.first_year
        reading = reading.model_copy(update={"first_year": first_year})
        return sample_types(plan.replace(columns=list(map(adapt, plan.columns)), reading=reading))

    def contradictions(self, columns: list[Column], reading: Reading) -> Iterator[Contradiction]:
        """Yield what these columns contradict, unless an option has answered it."""
        for column in columns:
            # A column's first values give it a type, in which its earlier markers are NULL.
            is_first = column.name in self.untyped and column.type.name != "text"
            settled = {} if is_first else self.columns.get(column.name, {})
            for question, answer in column.type.convention.items():
                earlier = settled.get(question, answer)
                if earlier not in (answer, FORMER_COMMA) and not getattr(reading, question, None):
                    yield Contradiction(column, question, earlier)

    def after(self, columns: list[Column], reading: Reading, typed: set[str]) -> Self:
        """Return the conventions once a load of these columns has chosen the types of `typed`."""
        learned = {c.name: self.columns.get(c.name, {}) | c.type.convention for c in columns}
        unfilled = {c.name for c in columns if c.type.is_open}
        untyped = {*self.untyped} - ({c.name for c in columns} - unfilled) | (unfilled & typed)
        return self.replace(
            columns={name: own for name, own in (self.columns | learned).items() if own},
            first_year=reading.first_year or self.first_year,
            untyped=tuple(sorted(untyped)),
        )
