"""One run over a dated address: which periods are due, and what became of them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError, TransientError, UsageError
from tablehaul.fetch.source import identify
from tablehaul.messages import Message, MessageLike, counted, joined
from tablehaul.options import LoadOptions
from tablehaul.options.periods import WEEKDAYS
from tablehaul.records.files import Download
from tablehaul.records.periods import Period, Step, ranges_text, step_of
from tablehaul.store import ledger
from tablehaul.store.delivery import Loaded, as_it_stands
from tablehaul.store.feed_report import combined
from tablehaul.store.ledger import kept, periods
from tablehaul.store.ledger.entries import tables_of_batch
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import Database

log = logging.getLogger(__name__)

_LOOKED_AT_AGAIN = 2
_MOST_PERIODS = 100_000
_MOST_DUE = 10_000
_SHOWN_FAILURES = 3
_UNCHANGED = "No table was changed."
# So many new failures in a row are a sign of a wrong option, which would fail every period.
_MOST_IN_A_ROW = 3
_CHECK_RANGE = Message.of("Check {--since} and {--until}.")


class Absent(NamedTuple):
    """The answer for a period that is not there, or to a denial, which may mean the same."""

    what: MessageLike
    fix: MessageLike
    is_denial: bool


Fetch = Callable[[Period], Download | Absent]


class Feed:
    """The periods of a dated address, for one table. Call `run`, `result` and `failure` in turn."""

    def __init__(self, options: LoadOptions) -> None:
        assert options.table
        self.address, self.identity = identify(options.source)
        self._options, self._mode = options, options.load_mode
        self._target = Target(schema_name=options.schema, name=options.table)
        self._step = step_of(options.sources[0])
        self._named = set(self._periods_in(options.periods.period))
        self._fetched: dict[Period, Download | Absent] = {}
        self._results: dict[Period, Loaded] = {}
        self._failures: dict[Period, TablehaulError] = {}
        self._lacking: list[Period] = []
        with self._ledger() as where:
            ranges = [text for text in options.periods.skip_period if text not in WEEKDAYS]
            periods.forget_gaps(*where, skipped := self._periods_in(ranges))
            periods.record_gaps(*where, skipped, is_skipped=True)
            self._loaded, self._gaps = periods.loaded_periods(*where), periods.find_gaps(*where)
            self._undone = set() if options.force else kept.rolled_back_periods(*where[:2])

    def run(self, fetch: Fetch, load: Callable[[Download], Loaded]) -> None:
        """Load the periods that are due, in order, and record the gaps."""
        due, in_a_row = self._due(), 0
        while due and in_a_row < _MOST_IN_A_ROW:
            period = due.pop(0)
            try:
                if not isinstance(download := self._fetch(fetch, period), Download):
                    continue
                later = self._fetch_later(fetch, download, period)
                self._results[period] = result = load(download)
                in_a_row = 0
                if result.report.status == "loaded" and later:
                    due = sorted({*due, *later})
                if self._mode == "replace":
                    break
            except TablehaulError as error:
                self._failures[period] = error
                in_a_row += period not in self._gaps
                if self._mode != "append" or isinstance(error, TransientError | UsageError):
                    break
        self._record_gaps()
        self._analyze()

    def _analyze(self) -> None:
        """Update the statistics of the tables that have taken several periods."""
        loads = [r.report.load_id for r in self._results.values() if r.report.status == "loaded"]
        if len(loads) < 2 or not (last := loads[-1]):
            return
        try:
            with Database().connect() as connection, connection.begin():
                entry = ledger.entry(connection, last)
                for target in tables_of_batch(connection, entry.batch).values():
                    catalog.analyze(connection, target, len(entry.table_columns))
        except TablehaulError as error:
            log.warning(
                "%s has its new rows, but was not analysed. %s", self._target.name, error.what
            )

    def result(self) -> Loaded | None:
        """Return the result of all the periods together, or None if there is no table."""
        if self._results:
            return combined(self._results, self._outcomes())
        with Database().connect() as connection:
            relation = catalog.describe(connection, self._target)
            latest = relation and ledger.latest_load(connection, relation.oid)
            if not (latest and self._loaded):
                return None
            result = as_it_stands(connection, self._target, latest, self._mode)
        warnings = [f"{self.address} no longer has the latest periods that were loaded."]
        report = result.report.replace(periods=self._outcomes())
        return result.replace(report=report, warnings=warnings if self._is_gone() else [])

    def failure(self, result: Loaded | None) -> TablehaulError | None:
        """Return the run's error, if a period has failed or is lacking, or there is none at all."""
        if not self._failures and (error := self._nothing_found(result)):
            return error
        if not (self._failures or self._lacking):
            return None
        for warning in result.warnings if result else ():  # No report will show them.
            log.warning("%s", warning)
        error = next(iter(self._failures.values()), None) or TablehaulError("")
        error.what = joined(*self._troubles(), separator="\n")
        is_final = not isinstance(error, TransientError | UsageError)
        if is_final and len(self._failures) < _MOST_IN_A_ROW:
            example = _ranges([*self._failures] or self._lacking).partition(",")[0]
            wait = "" if self._failures else "Run again once it is there."
            skip = Message.of("To go on without it, pass {--skip-period:{one}}.", one=example)
            error.fix = joined(error.fix, wait, skip, separator=" ")
        error.state = error.state or _UNCHANGED
        if result and (count := [*result.report.periods.values()].count("loaded")):
            taken, rows = counted(count, "other period"), counted(result.report.table_rows, "row")
            error.state = f"{result.report.table} took {taken}, and has {rows}."
        return error

    def _nothing_found(self, result: Loaded | None) -> TablehaulError | None:
        absent = [found for found in self._fetched.values() if isinstance(found, Absent)]
        denied = [] if self._has_answered() else [found for found in absent if found.is_denial]
        if result and not denied:
            return None
        if not absent:
            return UsageError(f"No period of {self.address} is due.", _CHECK_RANGE, _UNCHANGED)
        first, *_ = denied or absent
        what = joined(f"{self.address} has none of {_ranges([*self._fetched])}: ", first.what)
        return TablehaulError(what, first.fix, _UNCHANGED)

    def _troubles(self) -> Iterator[MessageLike]:
        for period, error in islice(self._failures.items(), _SHOWN_FAILURES):
            yield joined(f"{period}: ", error.what)
        if more := [*self._failures][_SHOWN_FAILURES:]:
            yield f"{_ranges(more)} failed too."
        if missing := [period for period in self._lacking if period not in self._results]:
            yield f"{self.address} lacks {_ranges(missing)}."
        if undone := [period for period in self._lacking if period in self._results]:
            yield f"{_ranges(undone)} was rolled back, and has not been corrected."

    def _due(self) -> list[Period]:
        """Return the periods to look at: in their order, or for a replace from the newest on."""
        if self._named:
            due = sorted(self._named)
        else:
            latest = [*self._loaded][-_LOOKED_AT_AGAIN:]
            due = [
                period
                for period in self._range()
                if (period in latest or period in self._gaps or not self._has(period))
                and not self._is_skipped(period)
            ]
        if self._mode == "replace":
            newest = max(self._loaded, default=None)
            due = [period for period in due[::-1] if self._named or not newest or period >= newest]
        else:
            # A run was cut short while it loaded the later periods again.
            unfinished = [p for p in self._loaded if not (self._has(p) or self._is_skipped(p))]
            due = sorted({*due, *unfinished})
        if len(due) > _MOST_DUE:
            raise UsageError(
                f"{len(due):,} periods are due, and one run takes {_MOST_DUE:,}.", _CHECK_RANGE
            )
        return due

    def _range(self) -> list[Period]:
        given = self._options.periods
        known = [*self._loaded, *(p for p, is_skipped in self._gaps.items() if not is_skipped)]
        if not (given.since or self._loaded):
            raise UsageError(
                f"{self.address} has a date in it, and nothing says which period is the first.",
                Message.of("Pass {--since:{example}}.", example=str(self._now())),
            )
        first = Period.parse(given.since) if given.since else min(known)
        return self._between(first, Period.parse(given.until) if given.until else self._now())

    def _now(self) -> Period:
        return Period.at(datetime.now(UTC), self._step)

    def _periods_in(self, ranges: list[str]) -> list[Period]:
        ends = [(text.partition("..")[0], text.rpartition("..")[2]) for text in ranges]
        return [p for pair in ends for p in self._between(*map(Period.parse, pair))]

    def _between(self, first: Period, last: Period) -> list[Period]:
        found = list(islice(Period.at(first.start, self._step).through(last), _MOST_PERIODS + 1))
        if len(found) > _MOST_PERIODS:
            raise UsageError(f"{first}..{last} has over {_MOST_PERIODS:,} periods.", _CHECK_RANGE)
        return found

    def _has(self, period: Period) -> bool:
        own = self._loaded.get(period)
        return bool(own and (self._mode == "append" or not own.is_overwritten))

    def _is_skipped(self, period: Period) -> bool:
        is_day_off = WEEKDAYS[period.start.weekday()] in self._options.periods.skip_period
        return self._gaps.get(period, False) or (is_day_off and self._step >= Step.DAY)

    def _fetch(self, fetch: Fetch, period: Period) -> Download | Absent:
        if period not in self._fetched:
            found = fetch(period)
            if isinstance(found, Download):
                found = found.replace(address=self.address, identity=self.identity, period=period)
            self._fetched[period] = found
        return self._fetched[period]

    def _fetch_later(self, fetch: Fetch, download: Download, period: Period) -> list[Period]:
        """Fetch the periods that a merge or a history must take again after this one."""
        own = self._loaded.get(period)
        is_same = own and own.sha256 == download.sha256 and self._has(period)

        def is_usable(other: Period) -> bool:
            found = self._fetch(fetch, other)
            return isinstance(found, Download) and (str(other), found.sha256) not in self._undone

        is_loaded = is_usable(period) and (self._options.force or not is_same)
        if self._mode not in ("merge", "history") or not is_loaded:
            return []
        later = [other for other in self._loaded if other > period]
        if gone := [other for other in later if not is_usable(other)]:
            raise TablehaulError(
                f"{_ranges(gone)} would have to be loaded again after it, but is no longer there,"
                " or was rolled back."
            )
        return later

    def _has_answered(self) -> bool:
        return any(isinstance(found, Download) for found in self._fetched.values())

    def _is_gone(self) -> bool:
        return not self._has_answered() and not self._fetched.keys().isdisjoint(self._loaded)

    def _record_gaps(self) -> None:
        """Find the periods that are lacking. They stay on record if a later one exists."""
        given = self._options.periods
        with self._ledger() as where:
            self._loaded = periods.loaded_periods(*where)
            there = [p for p, found in self._fetched.items() if isinstance(found, Download)]
            newest = max([*there, *self._loaded], default=None)
            taken = {p for p, result in self._results.items() if not result.was_rolled_back}
            done = {p for p in self._fetched if self._has(p)} | taken
            lacking = [p for p in self._fetched if p not in done and p not in self._failures]
            holes = [p for p in lacking if p in self._loaded or (newest and p < newest)]
            holes = [] if self._mode == "replace" else holes
            is_named = bool(self._named or given.until) and not (self._mode == "replace" and there)
            self._lacking = sorted(lacking if is_named else holes)
            first = min([*self._loaded, *self._fetched], default=None)
            is_moot = {
                period
                for period, is_skipped in self._gaps.items()
                if not is_skipped
                and (self._is_skipped(period) or (given.since and first and period < first))
            }
            not_yet = {*lacking} - {*holes}
            periods.forget_gaps(*where, done | is_moot | not_yet)
            failed = [p for p, e in self._failures.items() if not isinstance(e, TransientError)]
            if self._loaded and self._mode != "replace":
                periods.record_gaps(*where, [*holes, *failed], is_skipped=False)

    def _outcomes(self) -> dict[str, str]:
        outcomes = {p: "gone" if p in self._loaded else "not yet" for p in self._fetched}
        for period, result in self._results.items():
            outcomes[period] = "rolled back" if result.was_rolled_back else result.report.status
        return {str(period): outcomes[period] for period in sorted(outcomes)}

    @contextmanager
    def _ledger(self) -> Iterator[tuple[Connection, Target, str]]:
        with Database().connect() as connection, connection.begin():
            yield connection, self._target, self.identity


def _ranges(found: list[Period]) -> str:
    return ranges_text(list(map(str, sorted(found))))
