"""A source's files that are not loaded, and what users are told about them."""

from collections import defaultdict

from tablehaul.errors import NoTable, TablehaulError
from tablehaul.messages import Message, MessageLike, joined, listed
from tablehaul.options import Limits
from tablehaul.unpack.roles import without_compression
from tablehaul.unpack.unread_formats import unread_by_name

_GENERAL_FIX = (
    "tablehaul reads delimited and fixed-width text, workbooks, JSON, XML, SQLite, ARFF, Parquet,"
    " Arrow, ORC, Stata, SPSS, SAS, shapefiles and dBase."
)


class PassedOver:
    """The names of files that are not loaded, with the reasons."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._unexplained: list[str] = []
        self._by_reason: defaultdict[tuple[MessageLike, ...], list[str]] = defaultdict(list)

    def add(self, name: str, why: NoTable | None = None) -> None:
        """Note a file. One with a reason gets a warning."""
        self.names.append(name)
        if why:
            self._by_reason[why.what, why.advice].append(name)
        else:
            self._unexplained.append(name)

    @property
    def warnings(self) -> list[MessageLike]:
        """One warning for each reason."""
        warnings = []
        for (what, advice), names in self._by_reason.items():
            start = f"{len(names):,} files were not loaded: {listed(names, 3)}. Each is "
            if len(names) == 1:
                start = f"{names[0]} was not loaded: it is "
            warnings.append(joined(joined(start, what, "."), advice, separator=" "))
        return warnings

    def nothing_left(self, source: str, patterns: list[str]) -> TablehaulError:
        """Return the error for a source in which every file was passed over."""
        # Beside data, a PDF or a SQL script needs no mention. Here it may be what was wanted.
        unread = PassedOver()
        for name in [] if patterns else self._unexplained:
            unread.add(name, unread_by_name(without_compression(name)))
        reasons = [*self.warnings, *unread.warnings]
        matching = f" that matches {listed(patterns)}" if patterns else ""
        fix = Message.of(
            "It holds {names}; {--select:NAME} loads a member by its exact name.",
            names=listed(self.names),
        )
        return TablehaulError(
            joined(f"{source} holds no data file{matching}.", *reasons[:5], separator="\n"),
            fix if self.names else "Check the address.",
        )


def unloadable(name: str, why: NoTable) -> TablehaulError:
    """Return the error for a file that must be loaded, but holds no table."""
    what = joined(f"{name} is ", why.what, ", so it cannot be loaded.")
    return TablehaulError(what, why.fix or why.advice or _GENERAL_FIX)


def check_table_count(source: str, count: int, limits: Limits) -> None:
    """Fail if a source would make more tables than --max-tables allows."""
    if count > limits.max_tables:
        raise TablehaulError(
            f"{source} holds more than {limits.max_tables:,} data files.",
            Message.of(
                "Load them as one with {--table}, pick some with {--select}, or raise"
                " {--max-tables}."
            ),
        )
