"""Which of Kaggle's datasets or competitions an address means."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tablehaul.errors import UsageError
from tablehaul.fetch.address import shown

_SLUG = r"[\w.-]+"
_VERSION = r"(?:/versions?/(?P<version>\d+))?"
_NOT_OWNERS = "code|competitions|c|datasets|discussions|docs|learn|models|organizations|benchmarks"
_PAGES = (
    rf"/(?:competitions|c)/(?P<slug>{_SLUG})(?:/.*)?",
    rf"/datasets/(?P<owner>{_SLUG})/(?P<slug>{_SLUG})(?:/data)?{_VERSION}(?:/.*)?",
    # The older form of a dataset's page.
    rf"/(?!(?:{_NOT_OWNERS})/)(?P<owner>{_SLUG})/(?P<slug>{_SLUG}){_VERSION}(?:/data)?/?",
)
_SHORT = rf"(?:(?P<owner>{_SLUG})/)?(?P<slug>{_SLUG}){_VERSION}"


class KaggleAddress(NamedTuple):
    owner: str | None
    """Nothing for a competition."""
    slug: str
    version: int | None
    file: str | None

    def __str__(self) -> str:
        path = "/".join(filter(None, [self.owner, self.slug]))
        return f"kaggle:{path}/versions/{self.version}" if self.version else f"kaggle:{path}"


def kaggle_address(source: str) -> KaggleAddress | None:
    """Nothing if the source is not Kaggle's, or is a plain download link of its API."""
    if not re.match(r"(?i)kaggle:|https?://(www\.)?kaggle\.com(?!/api/)([/?]|$)", source):
        return None
    parts = urlsplit(source)
    for pattern in (_SHORT,) if parts.scheme == "kaggle" else _PAGES:
        if found := re.fullmatch(pattern, parts.path, re.ASCII):
            owner, version = map(found.groupdict().get, ("owner", "version"))
            return KaggleAddress(
                owner=owner and owner.lower(),
                slug=found["slug"].lower(),
                version=int(version) if version else None,
                file=parse_qs(parts.query).get("select", [None])[0],
            )
    raise UsageError(
        f"{shown(source)} is not a dataset or a competition on Kaggle.",
        "Give the address of its page, kaggle:OWNER/DATASET or kaggle:COMPETITION.",
    )
