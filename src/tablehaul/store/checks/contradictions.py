"""The check that a delivery can be read as the table's earlier ones were."""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

from tablehaul.infer.column import Column
from tablehaul.infer.convention import DATE_ORDER, DECIMAL_MARK, TRIMMED, describe
from tablehaul.messages import Message, MessageLike, counted, joined, listed, mention
from tablehaul.plan.conventions import Contradiction, Conventions
from tablehaul.plan.table_plan import Plan
from tablehaul.report import CheckReport

_FORCE = Message.of(
    "Correct the source; or to read it in the new way from now on, pass {--force}, which converts"
    " no earlier row."
)
_FAMILIES = (
    {"smallint", "integer", "bigint", "numeric", "double precision"},
    {"date", "timestamp"},
)


def contradictions(plan: Plan, conventions: Conventions) -> Iterator[CheckReport]:
    """Yield a failure for each answer of a final plan that differs from the table's."""
    if not (plan.origin or plan).reading.encoding:
        yield from islice(_other_code_pages(plan, conventions.code_pages), 1)
    if conventions.widths and not (plan.origin or plan).reading.widths:
        yield from islice(_other_widths(plan, conventions.widths), 1)
    if plan.origin and conventions.source:
        columns = plan.origin.columns
        yield from map(_failure, conventions.source.contradictions(columns, plan.origin.reading))
        for column in filter(_changes_kind, columns):
            yield changed_type(column, str(column.hints.expected), column.type.problem)
    yield from map(_failure, conventions.contradictions(plan.table_columns, plan.reading))


def trimmed_keys(plan: Plan, conventions: Conventions) -> Iterator[CheckReport]:
    """Yield a failure for a key that has blanks around it, unless the table's have had them too."""
    for column in plan.loaded_columns:
        if TRIMMED in column.type.convention.keys() - conventions.columns.get(column.name, {}):
            what = f"The key {listed([column.name])} now has spaces around some values"
            fix = Message.of(
                "If they are part of the key, quote it in the source; to take them off from now on,"
                " pass {--force}."
            )
            yield CheckReport.failed("keeps the keys", 1, what, [fix])


def changed_type(column: Column, old_type: str, why: MessageLike) -> CheckReport:
    """Return the failure for a column whose values the table's type does not hold."""
    change = f"{listed([column.name])} would go from {old_type} to {column.type.name}"
    return CheckReport.failed("keeps the types", 1, joined(change, why, separator=": "))


def _other_code_pages(plan: Plan, earlier: tuple[str, ...]) -> Iterator[CheckReport]:
    """Yield a failure for each file whose guessed code page gives other text than the table's."""
    for table in plan.in_code_pages if earlier else ():
        guess, old = table.text.code_page, earlier[0]
        if guess not in earlier and (words := table.text.first_difference(old)):
            new_word, old_word = (listed([word]) for word in words)
            what = f"{table.name} has {old_word} in the table's {old}, but looks like {guess}:"
            what += f" {new_word}"
            options = joined(mention("encoding", old), mention("encoding", guess), separator=" or ")
            fix = Message.of("Pass {options}.", options=options)
            yield CheckReport.failed("keeps the reading", 1, what, [fix])


def _other_widths(plan: Plan, earlier: tuple[int, ...]) -> Iterator[CheckReport]:
    """Yield a failure for each file without names whose columns lie elsewhere than the table's."""
    for name, widths in plan.unnamed_widths.items():
        if _are_same_columns(earlier, widths):
            continue
        what = f"{name} has no header and {_columns(widths)}, and the table has had"
        fix = Message.of(
            "To read it as before, pass {option}; or to read it in the new way from now on, pass"
            " {--force}.",
            option=mention("widths", _spelled(earlier))
            if any(earlier)
            else mention("delimiter", "space"),
        )
        yield CheckReport.failed("keeps the reading", 1, f"{what} {_columns(earlier)}", [fix])


def _are_same_columns(old: tuple[int, ...], new: tuple[int, ...]) -> bool:
    """Return whether each column overlaps its earlier place, as far as places are known."""
    if not (any(old) and any(new)):
        return len(old) == len(new) or not any(old + new)
    places = (pairwise(accumulate(widths, initial=0)) for widths in (old, new))
    return len(old) == len(new) and all(
        a < d and c < b for (a, b), (c, d) in zip(*places, strict=True)
    )


def _columns(widths: tuple[int, ...]) -> str:
    kind = f"of widths {_spelled(widths)}" if any(widths) else "between blanks"
    return f"{counted(len(widths), 'column')} {kind}"


def _spelled(widths: tuple[int, ...]) -> str:
    return ",".join(map(str, widths))


def _changes_kind(column: Column) -> bool:
    types = {column.type.name, column.hints.expected or column.type.name}
    return len(types) > 1 and not any(types <= family for family in _FAMILIES)


def _failure(found: Contradiction) -> CheckReport:
    column, question, earlier = found
    answer, example = column.type.convention[question], column.type.example
    is_spelling = question in (DATE_ORDER, DECIMAL_MARK)
    detail = f"{listed([column.name])} has had {describe(question, earlier)}, and now has"
    detail += f" {describe(question, answer)}"
    detail += f", as in {listed([example])}" if is_spelling and example else ""
    fix = _FORCE
    if is_spelling:
        taken, option = describe(question, answer), mention(question, answer)
        fix = Message.of("To take {taken} from now on, pass {option}.", taken=taken, option=option)
    return CheckReport.failed("keeps the reading", 1, detail, [fix])
