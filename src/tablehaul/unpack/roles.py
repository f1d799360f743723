"""What an archive member is for, as far as its name tells."""

import re
from enum import Enum, auto
from pathlib import PurePosixPath


class Role(Enum):
    DATA = auto()
    UNKNOWN = auto()
    """Its content decides."""
    ARCHIVE = auto()
    SIDE = auto()
    UNSUPPORTED = auto()
    """Data, but in a format that cannot be read."""
    OTHER = auto()


_SUFFIXES = {
    Role.DATA: "csv tsv tab psv data test train"
    " parquet pq arff jsonl ndjson xls xlsx xlsm xlsb ods",
    Role.ARCHIVE: "zip 7z tar tgz tbz2 txz tzst gz bz2 xz zst",
    Role.SIDE: "names c45-names",
    Role.UNSUPPORTED: "sav dta sas7bdat rds rdata feather avro orc sqlite rar",
    Role.OTHER: "md rst pdf doc docx odt rtf html htm xml tex bib info documentation description"
    " png jpg jpeg gif bmp tif tiff svg webp wav mp3 mp4 flac ogg avi mov dcm nii npy npz pkl pt h5"
    " ttf py r m c h js css sh sql ipynb yaml yml toml ini cfg md5 sha1 sha256 exe",
}
_ROLES = {suffix: role for role, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_LITTER = re.compile(r"(?i)(^|/)(__macosx/|\.[^/]|~\$|thumbs\.db$|desktop\.ini$|_success$)")
_DOCUMENTATION = re.compile(
    r"(?i)(^|[\W_])(read_?me|licen[cs]e|copying|notice|citation|change(s|log)|(md5|sha\d*)sums)"
    r"([\W_]|$)|^(index|authors|manifest)$"
)


def role_of(name: str) -> Role:
    path = PurePosixPath(name)
    if _LITTER.search(name):
        return Role.OTHER
    role = _ROLES.get(path.suffix[1:].lower(), Role.UNKNOWN)
    if role is Role.UNKNOWN and _DOCUMENTATION.search(path.stem):
        return Role.OTHER
    return role


def without_compression(name: str) -> str:
    return re.sub(r"(?i)(?<=[^/])\.(gz|bz2|xz|zst)$", "", name)


def stem_of(name: str) -> str:
    """What a data file and its side files have in common."""
    return re.sub(r"\.[^./]*$", "", without_compression(name)).lower()


def side_stems(name: str) -> list[str]:
    """The stems of side files that may describe a data file, the nearest first: poker-hand.names
    is also for poker-hand-testing.data."""
    stem = stem_of(name)
    return [
        stem,
        *(stem[: cut.start()] for cut in reversed(list(re.finditer(r"[-_.](?=[^/]*$)", stem)))),
    ]
