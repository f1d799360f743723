"""The download of the wanted files in a site's list."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from tablehaul.errors import TablehaulError
from tablehaul.fetch.address import redact_url
from tablehaul.fetch.download_cache import open_entry
from tablehaul.fetch.guard import check_scheme
from tablehaul.fetch.logins import GivenHeaders
from tablehaul.fetch.sites.listing import ListedFile, Listing
from tablehaul.fetch.web.download import download_if_changed
from tablehaul.fetch.web.markup import is_page
from tablehaul.fetch.web.source import fetch_pages
from tablehaul.messages import Message, MessageLike, joined, listed, printable
from tablehaul.options import Fetching
from tablehaul.records.base import key_of
from tablehaul.records.files import Choose, Download, Fetched

_PICK_OTHERS = Message.of("To load the other files alone, pick them with {--select}.")


@dataclass(frozen=True)
class Downloader:
    """The way from a site's list of files to a Download."""

    address: str
    identity: str
    given: GivenHeaders
    options: Fetching

    def fetch(self, listing: Listing, choose: Choose, select: Collection[str]) -> Download:
        """Download the files that `choose` picks, each in its best format.

        A file whose name is in `select` is downloaded whatever its format.
        """
        name = printable(listing.name)
        if listing.is_one_file:
            self._check(listing.files[0])
            return Download.of(self.address, self.identity, name, [self._get(listing.files[0])])
        files = {file.name: file for file in listing.files}
        offered = sorted(n for n, file in files.items() if file.is_data or n in select)
        chosen, warnings = self._best([files[n] for n in choose(self.address, offered)], select)
        try:
            for file in chosen:
                self._check(file)
            fetched = [self._get(file) for file in chosen]
        except TablehaulError as error:
            if len(chosen) > 1:
                error.fix = joined(error.fix, _PICK_OTHERS, separator=" ")
            raise
        return Download(
            address=self.address,
            identity=self.identity,
            name=name,
            folder_name="",
            files=fetched,
            is_folder=True,
            passed_over=list(map(printable, sorted(files.keys() - {f.name for f in chosen}))),
            warnings=warnings,
        )

    def _best(
        self, files: list[ListedFile], select: Collection[str]
    ) -> tuple[list[ListedFile], list[MessageLike]]:
        """Return the files without those that a better format has too, and a warning of that."""
        # What two files of one format share does not tell which data they hold.
        counts = Counter((subject, file.rank) for file in files for subject in file.subjects)
        unclear = {subject for (subject, _), count in counts.items() if count > 1}
        best: dict[str, ListedFile] = {}
        left = defaultdict(list)
        for file in sorted(files, key=lambda file: file.rank):
            subjects = [subject for subject in file.subjects if subject not in unclear]
            better = next((best[subject] for subject in subjects if subject in best), None)
            for subject in subjects:
                best.setdefault(subject, better or file)
            if better and file.name not in select:
                left[better.name].append(file.name)
        dropped = {name for others in left.values() for name in others}
        warning = Message.of(
            "{address} has the same data in several formats. Taking what keeps most: {taken}, not"
            " {dropped}. {--select} picks others.",
            address=self.address,
            taken=listed(sorted(left)),
            dropped=listed(sorted(dropped)),
        )
        return [file for file in files if file.name not in dropped], [warning] if dropped else []

    def _check(self, file: ListedFile) -> None:
        if file.refusal:
            raise file.refusal
        check_scheme(file.url)

    def _get(self, file: ListedFile) -> Fetched:
        name = printable(file.name)
        if file.release is not None:
            return self._get_release(file, file.release).replace(name=name)
        fetched = fetch_pages(file.url, self.given, self.options).replace(name=name)
        # A link whose format the site does not state may well be that of a page.
        if "." in name and is_page(fetched):
            raise TablehaulError(
                f"{self.address} lists {name}, but {redact_url(file.url)} is an HTML page.",
                "It may be a login, error or preview page: give the address of the file.",
            )
        if file.check:
            file.check(fetched.file.path)
        return fetched

    def _get_release(self, file: ListedFile, release: str) -> Fetched:
        label = printable(f"{self.address}/files/{file.name}")
        with open_entry(key_of(self.address, file.name)) as entry:
            if fetched := entry.stored_release(release):
                return fetched
            return download_if_changed(entry, file.url, label, release, self.given).fetched
