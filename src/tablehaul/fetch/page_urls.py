"""This module maps the URL of a web page that shows a file to the URL of the file itself."""

import re
from urllib.parse import urlsplit

# This maps a host's pattern to the pattern of a page's path and the template of its download's.
_PAGES = {
    # Unlike raw.githubusercontent.com, /raw/ also leads to files that are kept in Git LFS.
    r"(www\.)?github\.com": (r"(/[^/]+/[^/]+)/blob(/.+)", r"\1/raw\2"),
    r"(www\.)?huggingface\.co|hf\.co": (r"((?:/[^/]+){1,3}?)/blob(/.+)", r"\1/resolve\2"),
    r"archive(-beta)?\.ics\.uci\.edu": (
        r"/dataset/(\d+)/([^/]+)(/files)?/?",
        r"/static/public/\1/\2.zip",
    ),
}


def download_address(url: str) -> str:
    """Return the download URL for a known site's page, and any other URL unchanged."""
    parts = urlsplit(url)
    for host, (page, download) in _PAGES.items():
        if re.fullmatch(host, parts.hostname or "") and (found := re.fullmatch(page, parts.path)):
            return parts._replace(path=found.expand(download), query="", fragment="").geturl()
    return url
