"""XML keeps all its text, in any encoding, and wherever a block of the file ends."""

import pytest

from tablehaul.documents import xml_encoding
from tablehaul.documents.xml_events import Start, events
from tablehaul.errors import TablehaulError


@pytest.fixture(params=[61, 1 << 16])
def table(request, read, monkeypatch):
    """Return a document's records as dicts, read in small blocks or in one."""
    monkeypatch.setattr(xml_encoding, "_BLOCK", request.param)

    def table(content, **options):
        (found,) = read(content, "t.xml", **options).tables
        names = [column.name for column in found.columns]
        return [dict(zip(names, row, strict=True)) for row in found.preview]

    return table


def test_mixed_content_keeps_its_text_in_order(table):
    titles = {
        "Growth of <i>moss</i> in CO<sub>2</sub>": "Growth of moss in CO2",
        "<i>Bryum</i> <b>and <u>its</u> kin</b>": "Bryum and its kin",
        "<i>a</i>, <i>b</i><!-- no --> &amp; <![CDATA[<c>]]>": "a, b & <c>",
        "plain": "plain",
    }
    records = "".join(f"<a><title>{t}</title><to>\n <city>x</city>\n</to></a>" for t in titles)
    rows = table(f"<r>{records}</r>")
    assert [row["title"] for row in rows] == list(titles.values())
    assert "to" not in rows[0]


def test_mixed_content_in_a_record_and_in_a_list(table):
    assert table('<r><p n="1">a <b>b</b> c</p><p n="2">d</p></r>')[0]["p"] == "a b c"
    rows = table("<r><a><p>x <b>y</b> z</p><p>w</p></a><a/></r>")
    assert rows[0]["p"] == [{"b": "y", "#text": "x y z"}, "w"]


def test_an_element_repeats_although_blocks_lie_between(table):
    rows = table(f"<r><a><t>1</t><u>{'x' * 200}</u><v/><t>2</t></a><a><u>y</u></a></r>")
    assert [(row["t"], len(row["u"])) for row in rows] == [(["1", "2"], 200), (None, 1)]


@pytest.mark.parametrize(
    ("declared", "codec", "text"),
    [
        ("Shift_JIS", "shift_jis", "表ソ〜"),
        ("Shift_JIS", "cp932", "髙①"),
        ("Windows-31J", "cp932", "髙①"),
        ("EUC-JP", "euc_jp", "東京"),
        ("ISO-2022-JP", "iso2022_jp", "東京"),
        ("GB2312", "gbk", "朱镕基"),
        ("Big5", "big5", "許功蓋"),
        ("EUC-KR", "euc_kr", "서울"),
        ("windows-874", "cp874", "ไทย"),
        ("utf8", "utf-8", "Köln"),
        ("UTF8", "utf-8-sig", "Köln"),
        ("utf-16", "utf-8", "Köln"),
        ("UTF-16", "utf-16-be", "東京"),
        ("UTF-32", "utf-32", "東京"),
    ],
)
def test_a_declared_encoding_is_read(table, write, declared, codec, text):
    document = f'\n<?xml version="1.0" encoding="{declared}"?><r>' + f"<a><n>{text}</n></a>" * 9
    data = f"{document}</r>".encode(codec)
    assert table(data) == [{"n": text}] * 9
    # Pages are joined at these offsets.
    starts = [e.offset for e in events("", write(data), None) if isinstance(e, Start)]
    assert starts[-1] == len(document[: document.rindex("<n>")].encode(codec))


def test_a_wrong_encoding_is_named_and_can_be_overruled(table):
    document = '<?xml version="1.0" encoding="{}"?>\n<r><a n="é"/><a n="é"/></r>'
    with pytest.raises(TablehaulError, match=r'(?s)unknown encoding "hex".*--encoding'):
        table(document.format("hex"))
    data = document.format("EUC-JP").encode("cp1252")
    with pytest.raises(TablehaulError, match="line 2 is not valid euc_jp"):
        table(data)
    assert table(data, encoding="cp1252") == [{"n": "é"}] * 2


DOCTYPE = '<!DOCTYPE r SYSTEM "r.dtd?a&b;" [<!-- &c; -->]>'


def test_the_name_of_an_entity_is_not_its_use(table):
    record = '<a k="&amp;x; &#233;"><!-- &copy; --><?p &q; ?><n><![CDATA[<b c="&nbsp;">]]></n></a>'
    assert table(f"{DOCTYPE}<r>{record * 2}</r>") == [{"k": "&x; é", "n": '<b c="&nbsp;">'}] * 2


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize("record", ['<a k="&é;"/>', f'<a k="&{"e" * 99};"/>', "<a>&e;</a>"])
def test_the_use_of_an_entity_is_refused(table, record, codec):
    with pytest.raises(TablehaulError, match="never expanded"):
        table(f'{DOCTYPE}<r><a k="1"><![CDATA[&x;]]></a>{record}</r>'.encode(codec))


def test_a_record_past_the_limit_is_refused(look, monkeypatch):
    monkeypatch.setattr("tablehaul.documents.xml_tree.MAX_RECORD_BYTES", 100_000)
    many = "<n>1</n>" * 50_000
    with pytest.raises(TablehaulError, match="has an element of more than"):
        look(f"<r><a>{many}</a><a/></r>", "t.xml")
    assert look(f'<r><b>{many}</b><a n="1"/><a n="2"/></r>', "t.xml").report.rows == 2
