"""Parsing of an XML file in blocks, which expands no entity and fetches nothing."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

from tablehaul.documents.xml_encoding import encoding_of, utf8_blocks
from tablehaul.errors import NoTable, TablehaulError
from tablehaul.messages import Message

MAX_DEPTH = 100
MARKUP_ATTRIBUTE = re.compile("xmlns(:|$)|xsi:|xml:space$")
"""The attributes that are about the document, and not the data."""

_OWN_ENTITY = "&(?!(?:amp|lt|gt|quot|apos);|#)"
# Some servers send blank lines before the declaration, which XML forbids.
_LEAD = re.compile(rb"(\xef\xbb\xbf|[\r\n\t ])*")


class XmlParser:
    """One pass over a file, which calls the handlers that are set on `expat`."""

    def __init__(self, name: str, path: Path, encoding: str | None) -> None:
        self._name, self._path = name, path
        self.encoding = encoding or encoding_of(name, path)
        self.lead = b""
        """The start of the first block, which expat does not get."""
        self._has_doctype = False
        self.expat = expat.ParserCreate("utf-8")
        self.expat.buffer_text = True
        self.expat.StartDoctypeDeclHandler = self._note_doctype
        self.expat.EntityDeclHandler = self.expat.SkippedEntityHandler = _refuse_entity

    def blocks(self) -> Iterator[bytes]:
        """Parse the file, and yield each block as UTF-8 once it is parsed. The last is empty."""
        may_have_entities = is_checked = False
        for block in self._parse():
            may_have_entities |= bool(re.search(_OWN_ENTITY.encode(), block))
            if self._has_doctype and may_have_entities and not is_checked:
                XmlParser(self._name, self._path, self.encoding)._check_attributes()
                is_checked = True
            yield block

    def _parse(self) -> Iterator[bytes]:
        try:
            for index, block in enumerate(utf8_blocks(self._name, self._path, self.encoding)):
                if not index and (lead := _LEAD.match(block)):
                    self.lead = lead[0]
                self.expat.Parse(block if index else block[len(self.lead) :])
                yield block
            self.expat.Parse(b"", True)
            yield b""
        except expat.ExpatError as error:
            line, problem = error.lineno + self.lead.count(b"\n"), expat.ErrorString(error.code)
            raise TablehaulError(
                f"{self._name}: line {line:,} is not valid XML: {problem}.",
                "Repair it, or get a fresh copy.",
            ) from None

    def _check_attributes(self) -> None:
        """Fail if an attribute uses an entity, which expat drops if there is a DTD to declare it.

        The default handler gets the tags as they are written, and nothing that another one takes.
        """

        def check(markup: str) -> None:
            if "&" in markup and re.search(_OWN_ENTITY, markup):
                _refuse_entity()

        parser = self.expat
        parser.CharacterDataHandler = parser.CommentHandler = lambda text: None
        parser.ProcessingInstructionHandler = lambda target, text: None
        parser.DefaultHandler = check
        for _ in self._parse():
            pass

    def _note_doctype(self, *facts: object) -> None:
        self._has_doctype = True


def _refuse_entity(*facts: object) -> None:
    raise NoTable("XML with entities of its own, which are never expanded")


def too_deep() -> NoTable:
    return NoTable(f"XML that is nested more than {MAX_DEPTH} deep")


def too_long(name: str) -> TablehaulError:
    return TablehaulError(
        f"{name} has an element of more than 64 MiB.",
        Message.of("Name smaller elements with {--records}."),
    )
