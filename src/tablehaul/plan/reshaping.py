"""The columns that the options of reshaping name, in each of a table's files."""

from tablehaul.errors import TablehaulError
from tablehaul.layout.tables import GROUP_COLUMN
from tablehaul.messages import Message, listed
from tablehaul.plan.alignment import Alignment
from tablehaul.plan.fill_down import FillDown
from tablehaul.plan.table_plan import Part


def with_fill_down(alignment: Alignment, names: list[str], *, may_lack: bool) -> list[Part]:
    """Return the parts, each with the columns that it fills."""
    if not may_lack and (unknown := [name for name in names if name not in alignment.positions]):
        raise TablehaulError(
            Message.of(
                "{file} has no column {name}, which {--fill-down} names.",
                file=alignment.parts[0].table.name,
                name=listed(unknown),
            ),
            f"Its columns are {listed((field.name for field in alignment.fields), 30)}.",
        )
    positions = [alignment.positions[name] for name in names if name in alignment.positions]

    def filled(part: Part) -> Part:
        table, width = part.table, len(part.table.names)
        places = [part.fields[position] if part.fields else position for position in positions]
        asked = [place for place in places if place is not None and place < width]
        if not (asked or table.continued):
            return part
        has_group = table.names[-1] == GROUP_COLUMN or (table.layout and table.layout.width < width)
        group = width - 1 if has_group else None
        return part.replace(fill_down=FillDown(asked=asked, continued=table.continued, group=group))

    return list(map(filled, alignment.parts))
