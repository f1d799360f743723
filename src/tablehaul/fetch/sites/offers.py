"""File names and formats for the links that a portal offers."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tablehaul.fetch.address import url_identity, url_path
from tablehaul.fetch.sites.listing import ListedFile

# Each format's suffix and its other names, from the format that keeps most. Parquet keeps types,
# and GeoJSON shapes. A portal's JSON is often wrapped, and a workbook's rows are limited.
_FORMATS = {
    "parquet": "pq geoparquet",
    "sqlite": "sqlite3",
    "geojson": "geo+json",
    "csv": "comma-separated-values",
    "tsv": "tab tab-separated-values",
    "jsonl": "ndjson jsonlines",
    "json": "",
    "arff": "",
    "xlsx": "xlsm xlsb excel spreadsheetml.sheet",
    "ods": "opendocument.spreadsheet",
    "xls": "ms-excel",
    **dict.fromkeys(["feather", "orc", "dta", "sav", "zsav", "sas7bdat", "xpt"], ""),
    "xml": "",
    "txt": "plain text dat data psv",
    "zip": "zip-compressed",
    "7z": "7z-compressed",
    "tar": "tgz",
    "gz": "gzip",
}
_SUFFIXES = {name: key for key, names in _FORMATS.items() for name in (key, *names.split())}
_RANKS = {suffix: rank for rank, suffix in enumerate(_FORMATS)}
_FILE_NAME = re.compile(r"(?is)(.+?)\.([a-z0-9]*[a-z][a-z0-9]*)(\.(?:gz|bz2|xz|zst))?")
_MEDIA_PREFIX = re.compile(r"^(\.|x-|vnd\.(apache\.|oasis\.|openxmlformats-officedocument\.)?)")
_SCRIPTS = {"php", "asp", "aspx", "ashx", "jsp", "cgi", "do"}
_UNSTATED = {"", "octet-stream", "unknown", "other"}
_FORMAT_WORDS = re.compile(
    rf"(?i)\b({'|'.join(_FORMATS)}|excel|(comma|tab).separated.values|spreadsheet|format|file)\b"
)
# A name of these words alone tells nothing about which data a file holds.
_GENERIC = re.compile(r"(?i)(download|export|rows|dataset|data|content|file|[._-])*")
_MAX_STEM = 100


class Offer(NamedTuple):
    """A link to a file, with what the portal says about it."""

    url: str
    title: str = ""
    format: str = ""
    """A name such as CSV, or a media type."""
    dataset: str = ""
    """The name for a file that has none of its own."""


class _Named(NamedTuple):
    offer: Offer
    stem: str
    suffix: str
    format: str | None
    """None if it holds no table, and empty if that is not known."""


def is_data_link(url: str) -> bool:
    """Return whether an address ends in the suffix of a data file or an archive."""
    found = _FILE_NAME.fullmatch(url_path(url).name)
    return bool(found and found[2].lower() in _SUFFIXES)


def plain_name(title: str) -> str:
    """Return a title as a file's stem, which is neither a path nor a pattern."""
    return "_".join(re.sub(r"[\x00-,./:-@\[-`{-\x9f]", " ", title).split())[:_MAX_STEM]


def listed_files(offers: Iterable[Offer]) -> list[ListedFile]:
    """Return a file for each address, under a name that does not depend on their order."""
    named = [_name(offer) for offer in {offer.url: offer for offer in offers}.values()]
    for telling in (_title, lambda offer: url_identity(offer.url)[:8]):
        counts = Counter((one.stem + one.suffix).lower() for one in named)
        repeated = {one.stem for one in named if counts[(one.stem + one.suffix).lower()] > 1}
        for index, one in enumerate(named):
            if one.stem in repeated and (more := telling(one.offer)) not in ("", one.stem):
                named[index] = one._replace(stem=f"{one.stem}_{more}")
    return list(map(_listed, named))


def _listed(named: _Named) -> ListedFile:
    offer, stem, suffix, kind = named
    title = _title(offer)
    # One name or title may stand over several years, or other numbered parts.
    years = [part for part in url_path(offer.url).parts if re.fullmatch(r"(19|20)\d\d", part)]
    numbers = sorted({*re.findall(r"\d+", f"{stem} {title}"), *years})
    subjects = {f"{offer.dataset}/{name.lower()}/{numbers}" for name in (stem, title) if name}
    return ListedFile(
        stem + suffix,
        offer.url,
        is_data=kind is not None,
        subjects=tuple(sorted(subjects)) if kind else (),
        rank=_RANKS.get(kind or "", len(_RANKS)),
    )


def _name(offer: Offer) -> _Named:
    """Name a file as its address does, or else by its title and its stated format."""
    stated = offer.format.partition(";")[0].strip().lower().rpartition("/")[2]
    stated = _MEDIA_PREFIX.sub("", stated)
    known = next(filter(None, map(_SUFFIXES.get, [stated, *re.split(r"[\s,()]+", stated)])), None)
    found = _FILE_NAME.fullmatch(url_path(offer.url).name)
    if not (found and found[2].lower() in _SUFFIXES) and (not found or stated not in _UNSTATED):
        titled = _FILE_NAME.fullmatch(offer.title.strip())
        found = titled if titled and titled[2].lower() in _SUFFIXES else None
    elif found and found[2].lower() in _SCRIPTS:
        found = None
    if found:
        stem, suffix = ".".join(map(plain_name, found[1].split("."))), found[0][len(found[1]) :]
        kind = _SUFFIXES.get(found[2].lower())
        if suffix == ".names":
            kind = ""
        elif kind == "json" and known == "geojson":
            kind = known
        elif kind in ("zip", "xml") and not known and stated not in _UNSTATED:
            kind = None  # It is a shapefile or a map service, say.
    else:
        stem, kind = "", known or ("" if stated in _UNSTATED else None)
        suffix = "" if kind == "" else f".{kind or plain_name(stated)}"
    if _GENERIC.fullmatch(stem):
        stem = _title(offer) or plain_name(offer.dataset) or "data"
    return _Named(offer, stem.lstrip("."), suffix, kind)


def _title(offer: Offer) -> str:
    """Return an offer's title without the name of its format, or "" if that says nothing."""
    title = plain_name(_FORMAT_WORDS.sub("", offer.title)).strip("_-")
    return "" if _GENERIC.fullmatch(title) else title
