"""Leaving out the columns of value labels, where PostgreSQL has no room for them."""

from tablehaul.infer.decision import MAX_ROW_BYTES
from tablehaul.layout.table_layout import MAX_COLUMNS
from tablehaul.messages import Message, counted
from tablehaul.plan.table_plan import Plan

_WORD_BYTES = 8
# PostgreSQL moves a longer text out of the row.
_MOST_TEXT_BYTES = 24


def within_width(plan: Plan, label_bytes: dict[int, int]) -> Plan:
    """Return the plan with its labels in the comments of their codes, if a row may not hold them.

    This goes by the file's dictionary and not its values, so that deliveries are treated alike.
    """
    words = sum(min(size, _MOST_TEXT_BYTES - 1) // _WORD_BYTES for size in label_bytes.values())
    width = len(plan.table_columns)
    fits = width <= MAX_COLUMNS and (width + words) * _WORD_BYTES <= MAX_ROW_BYTES
    if fits or plan.picked or not label_bytes:
        return plan
    columns = list(plan.columns)
    for position in filter(None, label_bytes):
        coded = columns[position - 1]
        text = f"{coded.description or coded.source_name}: {columns[position].description}"
        columns[position - 1] = coded.replace(description=text)
    warning = Message.of(
        "{name}: a row of PostgreSQL has no room for the {count}, so the labels are in the comments"
        " of their codes. To have some as columns, pick those and the others with {--columns}.",
        name=plan.name,
        count=counted(len(label_bytes), "NAME_label column"),
    )
    return plan.replace(
        columns=columns,
        picked=[position for position in range(len(columns)) if position not in label_bytes],
        warnings=[*plan.warnings, warning],
    )
