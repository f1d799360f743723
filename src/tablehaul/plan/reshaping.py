"""What --fill-down, --split-column and --unpivot mean for each of a table's files."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.infer.column import Column
from tablehaul.infer.period_names import (
    common_step,
    is_about_time,
    period_of,
    period_within,
)
from tablehaul.layout.tables import GROUP_COLUMN
from tablehaul.messages import Message, MessageLike, as_flag, counted, joined, listed, mention
from tablehaul.options import Cleaning
from tablehaul.plan.column_names import column_names, snake_case
from tablehaul.plan.fill_down import FillDown
from tablehaul.plan.flag_names import short_names
from tablehaul.plan.steps import Split, Step, Unpivot
from tablehaul.plan.table_plan import Part, Plan

_RANGE = ".."
_LEAST_PERIODS = 3
# The first of these that stands between the new names is the separator.
_SEPARATORS = (",", r" ?[^\w\s]+ ?", " ", "_")


class Header:
    """A file's column names, and all the ways to call them."""

    def __init__(self, names: Sequence[str], renames: Iterable[str] = ()) -> None:
        usual = column_names(list(names))
        self.labels = [name.strip() or other for name, other in zip(names, usual, strict=True)]
        self._named = [n for n, name in enumerate(names) if name.strip() not in ("", GROUP_COLUMN)]
        own = {label: n for n, label in reversed(list(enumerate(self.labels)))}
        own |= {name: position for position, name in enumerate(usual)}
        own |= {short: own[name] for name, short in short_names(usual).items()}
        pairs = (pair.rpartition("=") for pair in renames)
        self.positions = own | {new: own[old] for old, _, new in pairs if old in own}

    def span(self, text: str) -> list[int]:
        """Return the positions that a name or a range stands for, or none."""
        if text in self.positions:
            return [self.positions[text]]
        first, dots, last = map(str.strip, text.partition(_RANGE))
        if not (dots and (first or last)):
            return []
        ends = [self.positions.get(end) for end in (first, last)]
        low, high = (
            period_of(end if at is None else self.labels[at])
            for end, at in zip((first, last), ends, strict=True)
        )
        if (low or not first) and (high or not last):
            if low and high and low.start > high.start:
                low, high = high, low
            periods = {n: period for n in self._named if (period := period_within(self.labels[n]))}
            return [
                position
                for position, period in periods.items()
                if (not low or period.end > low.start) and (not high or period.start < high.end)
            ]
        start, end = ends[0] if first else 0, ends[1] if last else len(self.labels)
        if start is None or end is None:
            return []
        return [n for n in self._named if min(start, end) <= n <= max(start, end)]

    def split(self, text: str) -> Split | None:
        """Return the step for COLUMN or COLUMN=NAME,NAME, if there is such a column."""
        column, _, names = (text, "", "") if text in self.positions else text.rpartition("=")
        if (position := self.positions.get(column.strip())) is None:
            return None
        label = self.labels[position]
        # A corner cell has the name of the rows, a backslash, and the name of the columns.
        names = names.strip() or label.partition("\\")[0]
        separator = next((found[0] for s in _SEPARATORS if (found := re.search(s, names))), ",")
        parts = [name.strip() for name in names.split(separator)]
        if len(parts) < 2 or not all(parts):
            raise TablehaulError(
                f"{listed([names])} does not name the parts of the column {listed([label])}.",
                Message.of(
                    "Name them with their separator between them, as in"
                    " {--split-column:{column}=first,second}.",
                    column=column.strip(),
                ),
            )
        reason = f"a value of {label} that does not have {len(parts)} parts"
        return Split(positions=[position], names=parts, separator=separator, reason=reason)


class Shaped(NamedTuple):
    """A file's part, and the table that its steps make of it."""

    part: Part
    table: SourceTable


def reshape(tables: list[SourceTable], cleaning: Cleaning, *, may_lack: bool) -> list[Shaped]:
    """Return each table with its steps. Unless they `may_lack` it, one must have each name."""
    unused = {(o, text) for o in ("split_column", "unpivot") for text in getattr(cleaning, o)}
    unused |= set() if may_lack else {("fill_down", name) for name in cleaning.fill_down}
    shaped = [_shaped(table, cleaning, unused) for table in tables]
    lacking = [one.table for one in shaped if cleaning.unpivot and not one.part.unpivot]
    if unused or lacking:
        option, text = min(unused) if unused else ("unpivot", ",".join(cleaning.unpivot))
        table = (lacking or tables)[0]
        raise TablehaulError(
            joined(
                f"{table.name} has no column {listed([text])}, which ", mention(option), " names."
            ),
            f"Its columns are {listed(Header(table.names).labels, 30)}.",
        )
    return shaped


def _shaped(table: SourceTable, cleaning: Cleaning, unused: set[tuple[str, str]]) -> Shaped:
    """Return one table with its steps, and take the options' values that it has from `unused`."""
    part = Part.model_validate({"table": table})
    if not (table.continued or cleaning.fill_down or cleaning.split_column or cleaning.unpivot):
        return Shaped(part, table)
    header, width = Header(table.names, cleaning.rename), len(table.names)
    asked = {
        name: header.positions[name] for name in cleaning.fill_down if name in header.positions
    }
    unused -= {("fill_down", name) for name in asked}
    if asked or table.continued:
        has_group = table.names[-1] == GROUP_COLUMN or (table.layout and table.layout.width < width)
        group = width - 1 if has_group else None
        filling = FillDown(asked=[*asked.values()], continued=table.continued, group=group)
        part = part.replace(fill_down=filling)
    for text in cleaning.split_column:
        if split := header.split(text):
            unused.discard(("split_column", text))
            finding = f"{listed([header.labels[split.positions[0]]])} split into"
            part = part.replace(splits=[*part.splits, split])
            table = _after(split, table, f"{finding} {listed(split.names, 30)}", "split_column")
            header = Header(table.names, cleaning.rename)
    spans = {text: span for text in cleaning.unpivot if (span := header.span(text))}
    unused -= {("unpivot", text) for text in spans}
    if positions := sorted(set().union(*spans.values())):
        labels = [header.labels[position] for position in positions]
        _check_distinct(table.name, labels)
        unpivot = Unpivot(positions=positions, names=cleaning.into or _into(labels), labels=labels)
        part, table = part.replace(unpivot=unpivot), _unpivoted(unpivot, table)
    return Shaped(part, table)


def _into(labels: Iterable[str]) -> list[str]:
    return ["period" if any(map(is_about_time, labels)) else "variable", "value"]


def _check_distinct(file: str, labels: list[str]) -> None:
    counts = Counter(period_of(label) or label for label in labels)
    if same := [label for label in labels if counts[period_of(label) or label] > 1]:
        raise TablehaulError(
            f"{file} has the columns {listed(same)}, whose rows could not be told apart.",
            Message.of("Give them distinct {--names}, or list those to {--unpivot}."),
        )


def _unpivoted(step: Unpivot, table: SourceTable) -> SourceTable:
    """Return the table after the step, with what its columns' descriptions say of the values."""
    span = " to ".join(
        listed([label]) for label in dict.fromkeys([step.labels[0], step.labels[-1]])
    )
    finding = f"{counted(len(step.labels), 'column')} unpivoted: {span}"
    result = _after(step, table, finding, "into")
    described = [
        (table.descriptions.get(position, ""), label)
        for position, label in zip(step.positions, step.labels, strict=True)
    ]
    rests = {text.replace(label, "", 1).strip() for text, label in described}
    if rests != {""}:
        text = rests.pop() if len(rests) == 1 else "; ".join(text for text, _ in described if text)
        result.descriptions[step.positions[0] + 1] = f"{step.names[1]} {text}"
    if len(types := {table.declared_types[n] for n in step.positions if table.declared_types}) == 1:
        result.declared_types[step.positions[0] + 1] = types.pop()
    return result


def _after(step: Step, table: SourceTable, finding: str, option: str) -> SourceTable:
    """Return a table that has the columns after a step. It is planned with, but never read."""
    origins = step.spliced(range(len(table.names)), [-1] * len(step.names))
    kept = column_names([*(table.names[n] for n in origins if n >= 0), *table.partition])
    new = [column_names([name])[0] for name in step.names]
    if taken := [name for name in new if name in kept or new.count(name) > 1]:
        raise TablehaulError(
            f"{table.name} would have two columns called {listed(taken[:1])}.",
            joined("Name the new columns otherwise, with ", mention(option), "."),
        )
    layout, types = table.layout, table.declared_types
    if layout:
        continuous = [n for n, origin in enumerate(origins) if origin in layout.continuous]
        layout = layout.replace(continuous=continuous)
    described = {n: table.descriptions.get(origin) for n, origin in enumerate(origins)}
    return table.replace(
        names=step.spliced(table.names, step.names),
        descriptions={position: text for position, text in described.items() if text},
        label_bytes={
            n: table.label_bytes[o] for n, o in enumerate(origins) if o in table.label_bytes
        },
        declared_types=types and step.spliced(types, [None] * len(step.names)),
        layout=layout,
        findings=[*table.findings, finding],
    )


def with_period_hints(columns: list[Column], parts: list[Part]) -> list[Column]:
    """Tell the two columns of an unpivot whether they hold periods, and a series of values."""
    if not (first := parts[0].unpivot):
        return columns
    labels = [label for part in parts if part.unpivot for label in part.unpivot.labels]
    places, columns = parts[0].fields or range(len(columns)), list(columns)
    name, value = (places.index(first.positions[0] + n) for n in (0, 1))
    columns[name] = columns[name].with_hints(period_step=common_step(labels))
    columns[value] = columns[value].with_hints(is_series=all(map(is_about_time, labels)))
    return columns


def left_out_periods(plan: Plan) -> list[MessageLike]:
    """Return a warning if some periods were unpivoted, and others are still columns."""
    names = [c.source_name.strip() for c in plan.loaded_columns if period_of(c.source_name)]
    warning = Message.of(
        "{file}: {--unpivot} does not take {names}, whose values are repeated in each row. Add them"
        " to it, or leave them out with {--columns}.",
        file=plan.name,
        names=listed(names),
    )
    return [warning] if names and any(c.hints.is_series for c in plan.columns) else []


def applies(option: str, text: str, names: Collection[str]) -> bool:
    """Return whether a value of --split-column or --unpivot is for a table with these names."""
    header = _header_of(names)
    return bool(header.span(text) if option == "unpivot" else header.split(text))


def made_names(cleaning: Cleaning, option: str, names: Collection[str]) -> set[str]:
    """Return the names of the columns that one of those options may add to these."""
    made: list[str] = []
    if option == "unpivot":
        made = (cleaning.into or ["period", "variable", "value"]) if cleaning.unpivot else []
    else:
        for text in cleaning.split_column:
            made += split.names if (split := _header_of([*names, *made]).split(text)) else []
    return {*made, *column_names(made)}


def _header_of(names: Collection[str]) -> Header:
    """Return a header, in no useful order, given the source's names and their snake case."""
    derived = {snake_case(name) for name in names if snake_case(name) != name}
    return Header(sorted({*names} - derived))


def suggest_reshaping(plan: Plan) -> list[str]:
    """Return a sentence for the periods of a wide table, and for a name that lists several."""
    if plan.origin:
        return []
    found = [
        f"{column.name} looks like several columns; if so, pass"
        f" {as_flag('split_column', column.name)}"
        for column in plan.loaded_columns
        if re.fullmatch(r"\w+(,\w+)+\\\w+", column.source_name.strip())
    ]
    names = [column.source_name.strip() for column in plan.loaded_columns]
    periods = list(filter(is_about_time, names))
    if len(periods) < _LEAST_PERIODS or plan.parts[0].unpivot:
        return found
    first = min(periods, key=lambda name: period.start if (period := period_of(name)) else date.max)
    header = Header(names)
    for text in (f"{first}..", f"{periods[0]}..", f"{periods[0]}..{periods[-1]}"):
        if "," not in text and [names[position] for position in header.span(text)] == periods:
            advice = f"pass {as_flag('unpivot', text)} to turn them into rows"
            return [*found, f"{len(periods):,} columns are named like periods; {advice}"]
    return found
