import gzip
import hashlib

import pytest
from web_server import Answer

from tablehaul.errors import TablehaulError, TransientError, UsageError
from tablehaul.fetch.address import shown, url_identity
from tablehaul.fetch.source import fetch

pytestmark = pytest.mark.usefixtures("home")

CSV = b"a,b\n1,2\n"
MODIFIED = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def test_a_download_has_its_name_content_and_checksum(web):
    download = fetch(web.serve("/sets/my%20file.csv", CSV))
    assert (download.name, download.folder_name) == ("my file.csv", "sets")
    assert download.file.path.read_bytes() == CSV
    assert download.sha256 == hashlib.sha256(CSV).hexdigest()


@pytest.mark.parametrize("headers", [{"ETag": '"1"'}, MODIFIED])
def test_an_unchanged_validator_means_no_second_download(web, headers):
    url = web.serve("/t.csv", Answer(CSV, headers=headers))
    assert fetch(url) == fetch(url)
    assert web.statuses == [200, 304]


def test_the_body_is_left_unread_if_the_server_ignores_conditions(web, monkeypatch):
    monkeypatch.setenv("TABLEHAUL_TIMEOUT", "2")
    tag = {"ETag": '"1"'}
    never_sent = Answer(CSV, headers=tag, honours_conditions=False, stall=True)
    url = web.serve("/t.csv", Answer(CSV, headers=tag), never_sent)
    assert fetch(url) == fetch(url)


def test_changed_content_replaces_the_cached_copy(web):
    url = web.serve(
        "/t.csv", Answer(CSV, headers={"ETag": '"1"'}), Answer(b"new", headers={"ETag": '"2"'})
    )
    old, new = fetch(url), fetch(url)
    assert new.file.path.read_bytes() == b"new"
    assert not old.file.path.exists()


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_a_lost_or_altered_copy_is_downloaded_again(web, damage):
    url = web.serve("/t.csv", Answer(CSV, headers={"ETag": '"1"'}))
    damage(fetch(url).file.path)
    assert fetch(url).file.path.read_bytes() == CSV


@pytest.mark.parametrize(
    ("answer", "transient", "message"),
    [
        (Answer(status=404), False, "404 Not Found"),
        (Answer(status=403), False, "needs a login"),
        (Answer(CSV, status=206), False, "206"),
        (Answer(status=503), True, "503"),
        (Answer(status=429), True, "429"),
        (Answer(CSV, cut_after=3), True, "cut off"),
        (Answer(CSV, stall=True), True, "sent nothing"),
        (Answer(status=302, headers={"Location": "/t.csv"}), False, "redirects"),
        (Answer(headers={"Content-Length": 10**18}), False, "TABLEHAUL_DISK_RESERVE"),
    ],
)
def test_failures_are_transient_or_final(web, home, monkeypatch, answer, transient, message):
    monkeypatch.setenv("TABLEHAUL_TIMEOUT", "1")
    with pytest.raises(TablehaulError, match=message) as caught:
        fetch(web.serve("/t.csv", answer) + "?token=s3cret")
    assert isinstance(caught.value, TransientError) == transient
    assert "s3cret" not in str(caught.value)
    assert not any(path.stat().st_size for path in home.rglob("*") if path.is_file())


def test_redirects_are_followed_and_an_offered_name_is_only_a_name(web):
    offer = {"Content-Disposition": 'attachment; filename="../../real.csv"'}
    target = web.serve("/blob", Answer(CSV, headers=offer))
    assert (
        fetch(web.serve("/get", Answer(status=302, headers={"Location": target}))).name
        == "real.csv"
    )


def test_gzip_transport_is_kept_for_unpacking_to_check(web):
    packed = gzip.compress(CSV)
    url = web.serve("/t.csv", Answer(packed, headers={"Content-Encoding": "gzip"}))
    assert fetch(url).file.path.read_bytes() == packed


def test_a_login_in_the_address_is_sent_but_not_kept(web, home):
    url = web.serve("/t.csv", CSV).replace("//", "//ada:s3cret@")
    assert "s3cret" not in fetch(url).model_dump_json()
    assert web.requests[0][1]["Authorization"] == "Basic YWRhOnMzY3JldA=="


def test_a_checksum_pins_the_content(write):
    path = str(write(CSV))
    assert fetch(path, hashlib.sha256(CSV).hexdigest().upper()).name == "t.csv"
    with pytest.raises(TablehaulError, match="has the SHA-256"):
        fetch(path, "0" * 64)


def test_unusable_sources_are_named(tmp_path):
    with pytest.raises(TablehaulError, match="does not exist"):
        fetch(str(tmp_path / "none.csv"))
    with pytest.raises(TablehaulError, match="not a regular file"):
        fetch(str(tmp_path))
    with pytest.raises(UsageError, match="not supported"):
        fetch("ftp://127.0.0.1/t.csv")
    with pytest.raises(UsageError, match="not a valid address"):
        fetch("http://")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://u:pw@example.org/a.csv?k=v#f", "https://example.org/a.csv?..."),
        ("https://u:p/w@example.org/a.csv", "https://example.org/a.csv"),
        ("https://example.org:8080/@scope/a.csv", "https://example.org:8080/@scope/a.csv"),
        ("odd?name.csv", "odd?name.csv"),
    ],
)
def test_a_shown_address_has_no_secrets(address, expected):
    assert shown(address) == expected


def test_a_signature_is_no_part_of_a_source_but_other_parameters_are():
    base = "https://example.org/a?month=1"
    for signature in ("X-Amz-Signature=1&X-Amz-Date=2", "sig=1&se=2&sp=r", "Signature=1&Expires=2"):
        assert url_identity(f"{base}&{signature}") == url_identity(base)
    assert url_identity(base) != url_identity("https://example.org/a?month=2")
    assert url_identity(f"{base}&se=1") != url_identity(f"{base}&se=2")
