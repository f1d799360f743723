"""An XML file as a stream of events, with their places in the file."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tablehaul.documents.xml_parser import (
    MARKUP_ATTRIBUTE,
    MAX_DEPTH,
    XmlParser,
    too_deep,
    too_long,
)
from tablehaul.options import MAX_RECORD_BYTES


class Start(NamedTuple):
    """Start of an element. Its name has no namespace prefix."""

    name: str
    attributes: dict[str, str]
    offset: int


class End(NamedTuple):
    """End of the innermost open element."""

    offset: int


Event = Start | End | str


def events(name: str, path: Path, encoding: str | None) -> Iterator[Event]:
    """Yield the starts and ends of the document's elements, and the text between them."""
    parser = XmlParser(name, path, encoding)
    found, encoder = _collect(parser), codecs.getincrementalencoder(parser.encoding)()
    # The parser counts bytes of UTF-8, so the text between two tags is measured in the file's own.
    unmeasured, parsed, offset = bytearray(), 0, 0
    for block in parser.blocks():
        unmeasured += block
        for event in found:
            if isinstance(event, str):
                yield event
                continue
            size = len(parser.lead) + event.offset - parsed
            offset += len(encoder.encode(unmeasured[:size].decode()))
            parsed += size
            del unmeasured[:size]
            yield event._replace(offset=offset)
        found.clear()
        if len(unmeasured) > MAX_RECORD_BYTES:
            raise too_long(name)


def _collect(parser: XmlParser) -> list[Event]:
    """Return a list to which the parser adds its events."""
    found: list[Event] = []
    depth = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise too_deep()
        attributes = {k: v for k, v in attributes.items() if not MARKUP_ATTRIBUTE.match(k)}
        found.append(Start(name.rpartition(":")[2], attributes, parser.expat.CurrentByteIndex))

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        found.append(End(parser.expat.CurrentByteIndex))

    parser.expat.StartElementHandler, parser.expat.EndElementHandler = start, end
    parser.expat.CharacterDataHandler = found.append
    return found
