"""The record of a fetched source."""

from tablehaul.disk import Stamped
from tablehaul.records import Record


class Download(Record):
    address: str
    """Safe to show: it has no login and no query."""
    identity: str
    name: str
    folder_name: str
    """The folder that the file was in, which may be all that names the dataset."""
    file: Stamped
    sha256: str
