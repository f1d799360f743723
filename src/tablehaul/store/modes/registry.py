"""The modes, by the names that --mode takes."""

from sqlalchemy import Connection

from tablehaul.plan.links import nesting_of
from tablehaul.store.delivery import Delivery
from tablehaul.store.modes.append import Append
from tablehaul.store.modes.base import Mode
from tablehaul.store.modes.children import ChildAppend, ChildHistory, ChildMerge, ChildReplace
from tablehaul.store.modes.history import History
from tablehaul.store.modes.merge import Merge
from tablehaul.store.modes.period_append import PeriodAppend
from tablehaul.store.modes.replace import Replace

MODES: dict[str, type[Mode]] = {
    "replace": Replace,
    "append": Append,
    "merge": Merge,
    "history": History,
}
_OF_CHILDREN: dict[str, type[Mode]] = {
    "replace": ChildReplace,
    "append": ChildAppend,
    "merge": ChildMerge,
    "history": ChildHistory,
}


def mode_of(connection: Connection, delivery: Delivery) -> Mode:
    if (nesting := nesting_of(delivery.plan)) and nesting.parent:
        return _OF_CHILDREN[delivery.mode_name](connection, delivery)
    is_period = delivery.download.period and delivery.mode_name == "append"
    return (PeriodAppend if is_period else MODES[delivery.mode_name])(connection, delivery)
