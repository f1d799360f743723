"""The rows that are made while XML is outlined are those that a second pass gives."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tablehaul.documents import xml_encoding
from tablehaul.documents.xml_tree import XmlTree
from tablehaul.formats.spool.scratch import Scratch
from tablehaul.formats.xml.draft import Draft
from tablehaul.formats.xml.outline import name_of
from tablehaul.formats.xml.records import RowMaker

PARTS = ["<a>1</a>", "<a/>", '<a u="m">2</a>', "<b><c> é </c></b>", "<b>x<c/>y</b>", "<d/>", "z"]
START = "<r>" + '<row id="1"><a>0</a></row>' * 4


@pytest.fixture
def passes(tmp_path, home, monkeypatch):
    """Return a document's drafted rows, if there are any, and those of a second pass."""
    monkeypatch.setattr(xml_encoding, "_BLOCK", 100)

    def passes(records):
        path = tmp_path / "t.xml"
        path.write_text(START + "".join(f"<row>{one}</row>" for one in records) + "<n>1</n></r>")
        with Scratch("t") as scratch:
            draft = Draft(XmlTree("t", path, None), None, scratch)
            record = draft.outline.record_path(None)
            columns = list(draft.outline.columns(record))
            maker = RowMaker(draft.outline.paths[record], columns)
            elements = XmlTree("t", path, None).elements({record}, name_of)
            drafted = draft.rows(record, columns)
            return drafted and list(drafted), [maker.row(element) for _, element in elements]

    return passes


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=2).map("".join), max_size=20))
def test_a_draft_is_right_or_given_up(passes, records):
    drafted, rows = passes(records)
    assert drafted in (None, rows)


def test_a_late_column_needs_no_second_pass(passes):
    drafted, rows = passes(["<a>1</a>"] * 20 + ["<b>2</b>"])
    assert drafted == rows


@pytest.mark.parametrize("last", ["<a>1</a><a>2</a>", "<a>x<i/>y</a>", f"<a>{'x' * 300}</a>"])
def test_a_late_list_or_mixed_content_or_a_long_record_ends_the_draft(passes, last):
    assert passes(["<a>1</a>"] * 20 + [last])[0] is None
