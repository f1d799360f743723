"""A web address as a source: a file, or a dataset's page that leads to files."""

from collections.abc import Collection
from urllib.parse import urlsplit

from tablehaul.errors import RefusedError, TablehaulError
from tablehaul.fetch.address import redact_url, url_identity
from tablehaul.fetch.sites import arcgis, ckan, hugging_face, schema_org, socrata_page, zenodo
from tablehaul.fetch.sites.downloader import Downloader
from tablehaul.fetch.sites.listing import Listing
from tablehaul.fetch.sites.offers import is_data_link
from tablehaul.fetch.sites.share_links import download_address
from tablehaul.fetch.web.markup import is_page
from tablehaul.fetch.web.source import fetch_url
from tablehaul.fetch.web.visit import Page, Visit
from tablehaul.options import Fetching
from tablehaul.records.files import Choose, Download

# The address alone shows these sites. Each has `page_address`, and `list_files` of an address.
_SITES = (zenodo, hugging_face, arcgis)
# Any site may have a path like theirs, so these are asked only if the address gives no file. Each
# has `NAME`, `PATH`, and `list_files` of a page.
_PORTALS = (ckan, socrata_page)
_MAX_LINKS = 10


def usual_address(url: str) -> str | None:
    """Return the one address for all forms of a known site's page, or else None."""
    return next(filter(None, (site.page_address(url) for site in _SITES)), None)


def fetch_web(source: str, choose: Choose, options: Fetching, select: Collection[str]) -> Download:
    """Download the file at an address, or the files that the page there leads to."""
    for site in _SITES:
        if address := site.page_address(source):
            # The headers are for the site, also if its DOI was given.
            is_same_host = urlsplit(address).netloc == urlsplit(source).netloc.rpartition("@")[2]
            visit = Visit(source if is_same_host else address, options)
            downloader = Downloader(address, url_identity(address), visit.given, options)
            return downloader.fetch(site.list_files(source, visit), choose, select)
    url, refusal = download_address(source), None
    try:
        download = fetch_url(source, options)
        if not is_page(download.files[0]):
            return download
    except RefusedError as error:
        # Some portals keep programs from their pages, but not from their API.
        if not any(portal.PATH.fullmatch(urlsplit(url).path) for portal in _PORTALS):
            raise
        refusal = error
    # The page is read again, so that its content and the guard rest on the same answer.
    visit = Visit(url, options)
    page = visit.page(url)
    # A file that has given way to a page must not be replaced by whatever that offers.
    if is_data_link(url) or not (listing := _list_page(page, visit)):
        raise refusal or _no_dataset(url, page)
    downloader = Downloader(redact_url(url), url_identity(url), visit.given, options)
    return downloader.fetch(listing, choose, select)


def _list_page(page: Page, visit: Visit) -> Listing | None:
    """Return what a portal's API lists for the page, or else what its markup does."""
    sites = (site for site in _SITES if site.page_address(page.url))
    listing: Listing | None = next((site.list_files(page.url, visit) for site in sites), None)
    for portal in _PORTALS:
        try:
            listing = listing or portal.list_files(page, visit)
        except TablehaulError:
            # Another kind of site may answer a path that it lacks with any error.
            if portal.NAME in page.text.lower() or not schema_org.list_files(page):
                raise
    return listing or schema_org.list_files(page)


def _no_dataset(url: str, page: Page) -> TablehaulError:
    """Return the error for any other page, with the data files that it links to."""
    urls = (link for link in map(page.absolute, page.markup.links) if link.startswith("http"))
    links = list(dict.fromkeys(redact_url(link) for link in urls if is_data_link(link)))
    what = f"{redact_url(url)} is an HTML page, so it cannot be loaded."
    if not links:
        return TablehaulError(
            what, "It may be a login, error or preview page: give the address of the file."
        )
    more = [f"and {len(links) - _MAX_LINKS:,} more"] if len(links) > _MAX_LINKS else []
    lines = "".join(f"\n  {link[:300]}" for link in [*links[:_MAX_LINKS], *more])
    return TablehaulError(
        f"{what} It links to these data files:{lines}", "Give the address of one of them."
    )
