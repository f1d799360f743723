"""Fetch a source of any kind."""

import hashlib
import os
from pathlib import Path

from tablehaul.disk import BLOCK, Stamped
from tablehaul.errors import TablehaulError
from tablehaul.fetch.address import SAMPLE, check_url, is_url
from tablehaul.fetch.download import Download
from tablehaul.fetch.web import fetch_url
from tablehaul.options import SAMPLE_ADDRESS
from tablehaul.phrases import printable
from tablehaul.progress import track
from tablehaul.records import key_of


def fetch(source: str, sha256: str | None = None) -> Download:
    if source == SAMPLE_ADDRESS:
        # The sample is the same source wherever the package is installed.
        download = _local(SAMPLE).but(address="the packaged sample", identity=key_of("sample"))
    elif is_url(source):
        check_url(source)
        download = fetch_url(source)
    else:
        download = _local(Path(source).expanduser())
    if sha256 and download.sha256 != sha256.lower():
        raise TablehaulError(
            f"{download.address} has the SHA-256 {download.sha256}, not {sha256}.",
            "If the new content is expected, update --sha256.",
        )
    return download


def _local(path: Path) -> Download:
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise TablehaulError(f"{path} {problem}.", "Give the path of a file, or an http(s) URL.")
    # Links are not followed: latest.csv stays one source when it is pointed at a newer file.
    path = Path(os.path.abspath(path))  # noqa: PTH100
    address = printable(str(path))
    file = Stamped.of(path)
    digest = hashlib.sha256()
    with path.open("rb") as stream, track(f"Reading {path.name}", file.size) as advance:
        while block := stream.read(BLOCK):
            digest.update(block)
            advance(len(block))
    return Download(
        address=address,
        identity=key_of(address),
        name=printable(path.name),
        folder_name=printable(path.parent.name),
        file=file,
        sha256=digest.hexdigest(),
    )
