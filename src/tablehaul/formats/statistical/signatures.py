"""The kinds of statistical file, and the first bytes of each."""

import re
from enum import Enum


class FileKind(Enum):
    DTA = "Stata"
    SAV = "SPSS"
    POR = "SPSS portable"
    SAS7BDAT = "SAS"
    XPORT = "SAS transport"


_SIGNATURES = {
    # Before release 117: the release, the byte order, a 1, and a byte that should be zero.
    FileKind.DTA: rb"<stata_dta><header><release>|[hilnoqrs][\x01\x02]\x01.{0,6}\0",
    FileKind.SAV: rb"\$FL[23].{60}(\0\0\0[\x02\x03]|[\x02\x03]\0\0\0)|\$FL[23]@\(#\) ",
    FileKind.POR: rb".{40}ASCII SPSS PORT FILE",
    FileKind.SAS7BDAT: rb"\0{12}\xc2\xea\x81\x60\xb3\x14\x11\xcf",
    FileKind.XPORT: rb"HEADER RECORD\*{7}LIB(RARY|V8  ) HEADER RECORD!{7}",
}


def kind_of(head: bytes) -> FileKind | None:
    found = (kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL))
    return next(found, None)
