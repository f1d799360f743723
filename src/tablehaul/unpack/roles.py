"""What a file is for, as far as its name shows."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from pathlib import PurePosixPath

from tablehaul.records.sqlite_logs import LOG_SUFFIXES
from tablehaul.unpack.unread_formats import UNREAD_SUFFIXES


class Role(Enum):
    """What a file is for, such as data or a side file that names its columns."""

    DATA = auto()
    UNKNOWN = auto()
    """Left to the content to decide."""
    LAST_RESORT = auto()
    """Perhaps data, but beside other data more likely a description of it."""
    ARCHIVE = auto()
    SIDE = auto()
    COMPANION = auto()
    """A part of a shapefile or a dBase table, which is nothing on its own."""
    LOG = auto()
    """Named like the log or the journal of an SQLite database."""
    UNSUPPORTED = auto()
    """Data in a format that cannot be read."""
    OTHER = auto()


# Of two roles for one suffix, the later holds.
_SUFFIXES = {
    Role.UNSUPPORTED: " ".join(UNREAD_SUFFIXES),
    Role.DATA: "csv tsv tab psv data test train"
    " parquet pq arff jsonl ndjson xls xlsx xlsm xlsb ods sqlite sqlite3 geojson"
    " feather arrow arrows orc shp dbf gpkg dta sav zsav por sas7bdat xpt fwf",
    Role.ARCHIVE: "zip 7z tar tgz tbz2 txz tzst gz bz2 xz zst z",
    Role.LAST_RESORT: "xml",
    Role.SIDE: "names c45-names",
    Role.COMPANION: "shx prj cpg dbt fpt",
    Role.OTHER: "md rst pdf doc docx odt rtf html htm tex bib info documentation description"
    " png jpg jpeg gif bmp tif tiff svg webp wav mp3 mp4 flac ogg avi mov dcm nii npy npz pkl pt h5"
    " ttf py r m c h js css sh sql ipynb yaml yml toml ini cfg md5 sha1 sha256 exe"
    " sbn sbx fbn fbx ain aih atx ixs mxs qix qpj qmd qml lyr cdx mdx ndx ntx",
}
_ROLES = {suffix: role for role, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SYSTEM_FILE = re.compile(
    r"(?i)(^|/)(__macosx/|\.[^/]|~\$|thumbs\.db$|desktop\.ini$|_success$|_(common_)?metadata$"
    r"|_incremental\.parquet$)|\.(db3?|sqlite3?)-shm$"
)
_DOCUMENTATION = re.compile(
    r"(^|[\W_])((?i:read_?me|copying|changelog|(md5|sha\d*)sums)|LICEN[CS]E)([\W_]|$)"
    r"|^(?i:index|manifest|licen[cs]e)$"
)
# These also name data, so they count only as the whole name of a text file.
_MAYBE_DOCUMENTATION = re.compile(r"(?i)(authors|changes|citation|notice)(\.txt|\.cff)?")


def is_office_document(members: Iterable[str]) -> bool:
    """Return whether these are the members of a document or a presentation, which hold no data."""
    return not {"[Content_Types].xml", "META-INF/manifest.xml"}.isdisjoint(members)


def role_of(name: str) -> Role:
    path = PurePosixPath(name)
    if _SYSTEM_FILE.search(name):
        return Role.OTHER
    if name.endswith(LOG_SUFFIXES):
        return Role.LOG
    role = _ROLES.get(path.suffix[1:].lower(), Role.UNKNOWN)
    is_documentation = _DOCUMENTATION.search(path.stem) or _MAYBE_DOCUMENTATION.fullmatch(path.name)
    return Role.OTHER if role is Role.UNKNOWN and is_documentation else role


def content_role(name: str) -> Role:
    """Return the role that the name suggests for a file's content, once it is decompressed."""
    return role_of(without_compression(name))


def without_compression(name: str) -> str:
    """Return the name without a compression suffix such as `.gz`."""
    return re.sub(r"(?i)(?<=[^/])\.(gz|bz2|xz|zst|z)$", "", name)


def stem_of(name: str) -> str:
    """Return the lower-case path without its suffix, which a data file and its side files share."""
    return re.sub(r"\.[^./]*$", "", without_compression(name)).lower()


def side_stems(name: str) -> list[str]:
    """Return the stems of the side files that may describe a data file, the closest match first.

    For example, poker-hand.names also describes poker-hand-testing.data.
    """
    stem = stem_of(name)
    separators = list(re.finditer(r"[-_.](?=[^/]*$)", stem))
    return [stem, *(stem[: separator.start()] for separator in reversed(separators))]
