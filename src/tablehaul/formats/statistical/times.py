"""Dates and times, which these files store as numbers that only a display format explains."""

import re
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy
from tablehaul.formats.statistical.signatures import FileKind

_SECOND = 10**6
_DAY = 86_400 * _SECOND
_SPSS_EPOCH, _EPOCH, _FIRST_DAY, _END = (
    int(np.datetime64(day, "us").astype(np.int64))
    for day in ("1582-10-14", "1960-01-01", "0001-01-01", "10000-01-01")
)


class Shows(Enum):
    """What a display format shows of a value. Where that would hide a part, the type is wider."""

    DATE = auto()
    TIMESTAMP = auto()
    TIME = auto()
    """A time of day, or else a duration."""
    CLOCK = auto()
    """A time of day, or else a timestamp."""
    DURATION = auto()


@dataclass(frozen=True)
class TimeScale:
    shows: Shows
    unit: int = _SECOND
    """Microseconds in one unit. For periods, at least those of the longest."""
    epoch: int = _EPOCH
    periods_a_year: int = 0
    """Set for weeks, months, quarters and half-years, each of which is read as its first day."""

    def types_for(self, numbers: Array) -> list[pa.DataType]:
        """Return the types that hold these numbers, best first. There may be none."""
        if (np.abs(numbers) > (_END - _SPSS_EPOCH) / self.unit).any():
            return []
        if self.periods_a_year and (numbers % 1).any():
            return []
        ticks = self._microseconds(numbers)
        moments = ticks + self.epoch
        in_calendar = ((moments >= _FIRST_DAY) & (moments < _END)).all()
        date = [pa.date32()] if in_calendar and not (ticks % _DAY).any() else []
        timestamp = [pa.timestamp("us")] if in_calendar else []
        time = [pa.time64("us")] if ((ticks >= 0) & (ticks < _DAY)).all() else []
        return {
            Shows.DATE: date + timestamp,
            Shows.TIMESTAMP: timestamp,
            Shows.TIME: [*time, pa.duration("us")],
            Shows.CLOCK: time + timestamp,
            Shows.DURATION: [pa.duration("us")],
        }[self.shows]

    def convert(self, numbers: Array, kind: pa.DataType, valid: Array) -> pa.Array:
        """Return the numbers in one of the types that hold them."""
        ticks = self._microseconds(numbers)
        if kind == pa.date32():
            return from_numpy(((ticks + self.epoch) // _DAY).astype(np.int32), kind, valid)
        return from_numpy(ticks + self.epoch * pa.types.is_timestamp(kind), kind, valid)

    def _microseconds(self, numbers: Array) -> Array:
        """Return the time since the epoch."""
        whole = np.floor(numbers).astype(np.int64)
        if self.periods_a_year:
            years, periods = np.divmod(whole, self.periods_a_year)
            # Stata's weeks start on 1 January, and the 52nd has the days that are left.
            months, days = (0, 7) if self.periods_a_year == 52 else (12 // self.periods_a_year, 0)
            starts = np.datetime64("1960-01") + (12 * years + months * periods)
            moments = starts.astype("datetime64[us]").astype(np.int64)
            return np.asarray(moments + periods * days * _DAY - self.epoch)
        # A double this large may miss by a microsecond, so milliseconds are taken if they fit.
        rest = (numbers - whole) * self.unit
        coarse = np.round(rest, -3)
        is_coarse = whole + coarse / self.unit == numbers
        ticks: Array = np.where(is_coarse, coarse, np.round(rest)).astype(np.int64)
        return whole * self.unit + ticks


def _periods(count: int) -> TimeScale:
    return TimeScale(Shows.DATE, 366 * _DAY // count, periods_a_year=count)


_STATA = {
    r"%-?t?d.*": TimeScale(Shows.DATE, _DAY),
    r"%-?tc[Hh][HhMmSsAaPp:._]*": TimeScale(Shows.CLOCK, 1000),
    r"%-?tc.*": TimeScale(Shows.TIMESTAMP, 1000),
    r"%-?tw.*": _periods(52),
    r"%-?tm.*": _periods(12),
    r"%-?tq.*": _periods(4),
    r"%-?th.*": _periods(2),
}
_SPSS = {
    r"[AEJS]?DATE|QYR|MOYR|WKYR": TimeScale(Shows.DATE, epoch=_SPSS_EPOCH),
    r"DATETIME|YMDHMS": TimeScale(Shows.TIMESTAMP, epoch=_SPSS_EPOCH),
    r"TIME": TimeScale(Shows.TIME),
    r"[DM]TIME": TimeScale(Shows.DURATION),
}
_SAS = {
    r"(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DATE|(WEEK|WORD)DAT[EX]|JULIAN|MONYY|YYMON"
    r"|DAY|DOWNAME|JULDAY|MONNAME|MONTH|QTRR?|WEEKDAY|WEEK[UVW]|YEAR|MINGUO|NENGO|NLDATE[A-Z]*"
    r"|(B|E|IS|ND)8601DA|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)": TimeScale(Shows.DATE, _DAY),
    r"DATETIME|DATEAMPM|MDYAMPM|NLDATM[A-Z]*|(B|E|IS|ND)8601D[TXZ]|EURDFDT": TimeScale(
        Shows.TIMESTAMP
    ),
    r"DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS|ND)8601DN": TimeScale(Shows.DATE),
    r"TIME|HHMM|HOUR|MMSS|NLTIME|(B|E|IS|ND)8601(TM|TZ|LZ)": TimeScale(Shows.TIME),
    r"TOD|TIMEAMPM|NLTIMAP": TimeScale(Shows.CLOCK),
}
_SCALES = {
    FileKind.DTA: _STATA,
    **dict.fromkeys((FileKind.SAV, FileKind.POR), _SPSS),
    **dict.fromkeys((FileKind.SAS7BDAT, FileKind.XPORT), _SAS),
}
# Stata's times with leap seconds, and the days of a business calendar that is not in the file.
UNREAD_TIMES = re.compile(r"%-?t[Cb]")


def time_scale(kind: FileKind, display_format: str) -> TimeScale | None:
    name = display_format if kind == FileKind.DTA else display_format.upper().rstrip("0123456789.")
    return next(
        (scale for names, scale in _SCALES[kind].items() if re.fullmatch(names, name)), None
    )
