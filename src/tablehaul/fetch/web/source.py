"""A web address as a source, with all its pages and its side file."""

import logging
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from tablehaul.errors import RefusedError
from tablehaul.fetch.address import redact_url, side_name, url_identity, url_path
from tablehaul.fetch.download_cache import CacheEntry, open_entry
from tablehaul.fetch.logins import GivenHeaders
from tablehaul.fetch.sites import socrata
from tablehaul.fetch.sites.share_links import dataset_label, download_address, picked_file
from tablehaul.fetch.web.download import Answer, download_if_changed
from tablehaul.fetch.web.markup import is_page
from tablehaul.fetch.web.pages import GetPage, Part, join_pages
from tablehaul.fetch.web.paging import follow_pages
from tablehaul.messages import printable
from tablehaul.options import Fetching
from tablehaul.records.base import key_of
from tablehaul.records.companions import find_companions
from tablehaul.records.files import Download, Fetched

log = logging.getLogger(__name__)


def fetch_url(source: str, options: Fetching) -> Download:
    """Download a URL with its companions, and the `.names` file of a `.data` or `.test` file."""
    url = download_address(source)
    given = GivenHeaders(options.headers_variable, url)
    files = [fetch_pages(url, given, options)]
    parts = urlsplit(url)
    if parts.path.lower().endswith((".data", ".test", ".data.gz")):
        try:
            side = _fetch(parts._replace(path=side_name(parts.path)).geturl(), given)
            files.append(side.fetched.replace(name=side_name(files[0].name)))
        except RefusedError:
            log.info("There is no .names file beside %s", redact_url(url))
    files += _companions(url, given, files[0])
    folder = printable(dataset_label(url) or url_path(url).parent.name)
    download = Download.of(redact_url(url), url_identity(url), folder, files)
    if parts.hostname == "gist.github.com" and parts.path.endswith(".zip"):
        download = download.replace(name=folder)  # The archive is named after a revision.
    if pattern := picked_file(source):
        download = download.replace(picks=pattern, select=[pattern])
    return download


def _companions(url: str, given: GivenHeaders, source: Fetched) -> list[Fetched]:
    """Download the other parts of a shapefile or a dBase table, as far as the server has them."""
    parts, found = urlsplit(url), {}

    def exists(name: str) -> bool:
        path = f"{parts.path.rpartition('/')[0]}/{quote(name)}"
        try:
            found[name] = _fetch(parts._replace(path=path).geturl(), given).fetched
        except RefusedError:
            return False
        # Some servers answer any path with a page, or with the same file.
        return found[name].sha256 != source.sha256 and not is_page(found[name])

    names = find_companions(source.name, exists) if url_path(url).name == source.name else []
    return [found[name].replace(name=name) for name in names]


def fetch_pages(url: str, given: GivenHeaders, options: Fetching) -> Fetched:
    """Download a URL, and any further pages that its answer has."""
    label = redact_url(url)
    if options.one_page or socrata.has_own_limit(url):
        return _fetch(url, given).fetched

    def parts(get: GetPage) -> Iterator[Part]:
        if socrata.is_resource(url):
            return socrata.SocrataPages(url, label).parts(lambda own: _fetch(own, given), get)
        return follow_pages(url, _fetch(url, given), get, label, options)

    def download(entry: CacheEntry, page_url: str, headers: dict[str, str]) -> Answer:
        return download_if_changed(entry, page_url, label, given=given, page_headers=headers)

    return join_pages(parts, download, label, options.max_pages)


def _fetch(url: str, given: GivenHeaders) -> Answer:
    """Download one URL through its cache entry. Another login may get other content."""
    identity = key_of(url_identity(url), given.variable) if given.variable else url_identity(url)
    with open_entry(identity) as entry:
        return download_if_changed(entry, url, redact_url(url), given=given)
