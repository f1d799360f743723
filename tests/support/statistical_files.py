"""Files of Stata, SPSS and SAS, as pyreadstat writes them."""

import tempfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pandas as pd
import pyreadstat

WRITERS = {
    "dta": ("dta", {}),
    "old.dta": ("dta", {"version": 12}),
    "sav": ("sav", {}),
    "packed.sav": ("sav", {"row_compress": True}),
    "zsav": ("sav", {"compress": True}),
    "por": ("por", {}),
    "sas7bdat": ("sas7bdat", {}),
    "packed.sas7bdat": ("sas7bdat", {"row_compress": True}),
    "xpt": ("xport", {"file_format_version": 8}),
    "old.xpt": ("xport", {"file_format_version": 5}),
}
_DAY, _SECOND, _MILLISECOND = timedelta(1), timedelta(seconds=1), timedelta(milliseconds=1)
_SPSS = (
    datetime(1582, 10, 14),
    {date: ("DATE11", _SECOND), datetime: ("DATETIME20", _SECOND), time: ("TIME8", _SECOND)},
)
_SAS = (
    datetime(1960, 1, 1),
    {date: ("DATE9.", _DAY), datetime: ("DATETIME20.", _SECOND), time: ("TIME8.", _SECOND)},
)
_STATA = (
    datetime(1960, 1, 1),
    {date: ("%td", _DAY), datetime: ("%tc", _MILLISECOND), time: ("%tcHH:MM:SS", _MILLISECOND)},
)
_CALENDARS = {"dta": _STATA, "sav": _SPSS, "por": _SPSS, "sas7bdat": _SAS, "xport": _SAS}


def _since(epoch, value):
    if isinstance(value, time):
        return datetime.combine(epoch, value) - epoch
    return value - (epoch if isinstance(value, datetime) else epoch.date())


def statistical(suffix, columns, **options):
    """Return a file of these columns, whose first values give their types. Numbers are doubles."""
    writer, defaults = WRITERS[suffix]
    epoch, scales = _CALENDARS[writer]
    frame, formats = {}, options.pop("variable_format", {})
    for name, values in columns.items():
        if values and type(values[0]) in scales:
            formats[name], unit = scales[type(values[0])]
            values = [None if value is None else _since(epoch, value) / unit for value in values]
        has_text = any(isinstance(value, str) for value in values)
        frame[name] = pd.Series(values, dtype=object if has_text else float)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        write = getattr(pyreadstat, f"write_{writer}")
        write(pd.DataFrame(frame), path, variable_format=formats, **defaults | options)
        return path.read_bytes()
