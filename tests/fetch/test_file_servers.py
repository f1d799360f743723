"""ftp:// and sftp://, against real servers."""

import os
import random
import threading
from contextlib import nullcontext
from urllib.parse import quote

import asyncssh
import paramiko
import pytest
from ftp_and_sftp import PASSWORD, USER, ftp_server, sftp_server
from partial_sources import DELTA, contents_of, open_database

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.fetch.remote.file_systems import file_system, remote_errors
from tablehaul.fetch.source import fetch
from tablehaul.runtime import progress

CSV = "id,x\n1,2\n3,4\n"
LOGIN = f"{USER}:{quote(PASSWORD)}@"


@pytest.fixture
def put(write):
    def put(name, content, seconds=1_600_000_000):
        os.utime(write(content, f"served/{name}"), (seconds, seconds))

    put("pub/my data.csv", CSV)
    return put


@pytest.fixture
def sftp(put, tmp_path, home, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    key = asyncssh.generate_private_key("ssh-ed25519")
    with sftp_server(tmp_path / "served", key) as server:
        server.client_key, server.known = key, tmp_path / ".ssh" / "known_hosts"
        server.known.parent.mkdir()
        server.entry = f"[127.0.0.1]:{server.port} {server.host_key}\n"
        server.known.write_text(f"# Ours\n@cert-authority *.test {server.host_key}\n{server.entry}")
        server.url = f"sftp://{LOGIN}127.0.0.1:{server.port}"
        yield server


@pytest.fixture(params=["ftp", "old ftp", "sftp"])
def server(request, put, tmp_path, home):
    if request.param == "sftp":
        yield request.getfixturevalue("sftp")
        return
    without = ("MLSD", "MLST", "REST") if request.param == "old ftp" else ()
    with ftp_server(tmp_path / "served", without) as server:
        server.url = f"ftp://{LOGIN}127.0.0.1:{server.port}"
        yield server


def content(url):
    return fetch(url).files[0].file.path.read_bytes()


def test_a_file_is_fetched_again_only_once_it_has_changed(server, put, load_all, db):
    url = f"{server.url}/pub/my%20data.csv"
    assert [load_all(url)["my_data"].report.status for _ in "12"] == ["loaded", "unchanged"]
    assert len(server.reads) == 1
    put("pub/my data.csv", CSV.replace("4", "5"), 1_600_000_001)
    load_all(url)
    assert db.one("select sum(x) from my_data") == 7
    assert "s3c" not in str(db("table _tablehaul.loads"))


def test_a_file_that_was_just_written_is_not_taken_for_unchanged(server, write):
    for text in ("a\n1\n", "a\n2\n"):
        write(text, "served/new.csv")
        assert content(f"{server.url}/new.csv") == text.encode()


@pytest.mark.parametrize("path", ["/days", "/days/", "/days/**/?.csv"])
def test_a_folder_or_a_pattern_fetches_only_data(server, put, load_all, db, path):
    for name in ("days/1.csv", "days/x/2.csv", "days/logo.png"):
        put(name, CSV)
    load_all(server.url + path, table="days", file_column="file")
    assert db("select distinct file from days order by 1") == [("1.csv",), ("x/2.csv",)]
    assert len(server.reads) == 2


@pytest.mark.parametrize("path", ["/days", "/days/**/*.csv", "/days/*/*/*.csv", "/days/a/shut"])
def test_a_folder_that_cannot_be_listed_fails_the_run(server, put, path):
    put("days/a/open/1.csv", CSV)
    put("days/a/shut/2.csv", CSV)
    server.refusals["shut"] = "550 Permission denied."
    with pytest.raises(TablehaulError, match=r"\d/days/a/shut: access is denied") as caught:
        fetch(server.url + path)
    assert "s3c" not in str(caught.value)


def test_an_empty_folder_and_one_that_is_not_needed_are_no_error(server, put, tmp_path):
    for name in ("days/a/1.csv", "days/shut/2.csv", "days/a/.shut/3.csv"):
        put(name, CSV)
    (tmp_path / "served/days/a/empty").mkdir()
    server.refusals |= dict.fromkeys(["shut", ".shut"], "550 Permission denied.")
    for path in ("/days/a", "/days/[ab]/**", "/days/shut/2.csv"):
        assert len(fetch(server.url + path).files) == 1
    with pytest.raises(TablehaulError, match="There is no file in"):
        fetch(f"{server.url}/days/a/empty")


@pytest.mark.parametrize("server", ["old ftp"], indirect=True)
def test_each_way_in_which_an_ftp_server_answers_a_listing(server, put):
    put("days/1.csv", CSV)
    put("days/x/my 2.csv", CSV)

    def names(reply):
        server.refusals["x"] = reply
        return [file.name for file in fetch(f"{server.url}/days").files]

    assert names("550 No files found.") == ["1.csv"]
    for line in (
        b"total 4\r\n-rw-r--r--   1 1000   13 Sep 13  2020 my 2.csv",
        b"-rw-r--r--+ 1 ada Domain Users 13 2020-09-13 12:26 my 2.csv",
        b"09-13-20  12:26PM                   13 my 2.csv",
    ):
        assert names(line + b"\r\n") == ["1.csv", "x/my 2.csv"]
    for reply in (
        "226 Transfer done (but failed to open directory).",
        "226 Output truncated to 10000 matches",
        b"MY2.CSV;1  1/9  13-SEP-2020 12:26\r\n",
    ):
        with pytest.raises(TablehaulError, match="/days/x: "):
            names(reply)
    with pytest.raises(TransientError, match="/days/x: "):
        names("451 Local error in processing.")


@pytest.mark.parametrize("server", ["old ftp", "sftp"], indirect=True)
def test_a_link_is_followed_or_named(server, put, tmp_path):
    put("days/1.csv", CSV)
    (tmp_path / "served/days/2.csv").symlink_to("1.csv")
    (tmp_path / "served/days/more").symlink_to("../pub")
    download = fetch(f"{server.url}/days")
    assert ([file.name for file in download.files], download.links) == (
        ["1.csv", "2.csv"],
        ["more"],
    )
    assert content(f"{server.url}/days/*/*.csv") == CSV.encode()
    (tmp_path / "served/days/3.csv").symlink_to("gone.csv")
    with pytest.raises(TablehaulError, match=r"/days/3\.csv"):
        fetch(f"{server.url}/days")


@pytest.mark.parametrize("path", ["/in", "/in/*.db", "/in/shop.db"])
def test_a_database_with_changes_in_its_log_is_refused(server, put, tmp_path, path):
    for name, data in open_database(tmp_path, "-wal").items():
        put(f"in/{name}", data)
    with pytest.raises(TablehaulError, match=r"changes may be in shop\.db-wal"):
        contents_of(server.url + path)


@pytest.mark.parametrize("path", ["", "/t/*/*.parquet", "/t/year=2024"])
def test_a_delta_table_is_refused_before_it_is_fetched(server, put, path):
    for name, data in DELTA.items():
        put(f"lake/t/{name}", data)
    with pytest.raises(TablehaulError, match="Delta Lake"):
        contents_of(f"{server.url}/lake{path}")
    assert not server.reads


def test_a_question_mark_or_a_hash_in_a_name_begins_no_query(server, put):
    put("odd/why?.csv", "a\n1\n")
    put("odd/no#2.csv", "a\n2\n")
    files = {file.name: file.file.path.read_text() for file in fetch(f"{server.url}/odd/*").files}
    assert files == {"why?.csv": "a\n1\n", "no#2.csv": "a\n2\n"}


def test_a_download_goes_on_from_where_it_was_cut(server, put):
    data, sizes = random.Random(1).randbytes(600_000), []
    put("big.bin", data)

    def cut(size):
        sizes.append(size)
        if size and len(sizes) == 2:
            raise ConnectionResetError

    with progress.add_display(lambda label, total: nullcontext(cut)):
        with pytest.raises(TransientError):
            content(f"{server.url}/big.bin")
        assert content(f"{server.url}/big.bin") == data
    assert sizes[2] == sizes[1] > 0


@pytest.mark.parametrize("ended_by", ["client", "server"])
def test_an_sftp_download_that_ends_while_it_reads_ahead_has_one_error(
    sftp, put, monkeypatch, ended_by
):
    put("big.bin", bytes(600_000))
    send, sends, uncaught = paramiko.Channel.send, [], []
    reader, ended = threading.current_thread(), threading.Event()

    def held_send(channel, data):
        if threading.current_thread() is not reader:
            sends.append(threading.current_thread())
            if len(sends) == 2:
                ended.wait(60)
        return send(channel, data)

    def end(size):
        if size and ended_by == "client":
            raise ConnectionResetError
        if size:
            sftp.hang_up()

    monkeypatch.setattr(paramiko.Channel, "send", held_send)
    monkeypatch.setattr(threading, "excepthook", uncaught.append)
    with progress.add_display(lambda label, total: nullcontext(end)), pytest.raises(TransientError):
        content(f"{sftp.url}/big.bin")
    ended.set()
    sends[0].join()
    assert uncaught == []


def test_a_request_after_an_sftp_server_has_hung_up_fails(sftp):
    with file_system(sftp.url) as (system, _):
        file = system.open("/out.csv", "wb")
        sftp.hang_up()
        for request in (lambda: file.write(b"a\n"), lambda: system.isdir("/pub"), file.close):
            with pytest.raises(TransientError, match="connection dropped"), remote_errors(sftp.url):
                request()


def test_a_wrong_login_or_path_is_named_and_not_retried(server):
    for url, words in (
        (f"{server.url}/none.csv", "does not exist"),
        (f"{server.url}/no/ne.csv", "does not exist"),
        (server.url.replace(LOGIN, "ada:wr0ng@") + "/pub", "access is denied"),
    ):
        with pytest.raises(TablehaulError, match=words) as caught:
            fetch(url)
        assert not isinstance(caught.value, TransientError)
        assert "wr0ng" not in str(caught.value)


def test_the_login_may_be_in_netrc_and_is_no_part_of_the_source(server, write, monkeypatch):
    monkeypatch.setenv(
        "NETRC", str(write(f"machine 127.0.0.1 login {USER} password {PASSWORD}", "rc"))
    )
    with_login = fetch(f"{server.url}/pub")
    assert fetch(f"{server.url.replace(LOGIN, '')}/pub") == with_login


def test_ftp_is_anonymous_without_a_login(put, tmp_path, home):
    with ftp_server(tmp_path / "served") as server:
        assert content(f"ftp://127.0.0.1:{server.port}/") == CSV.encode()


def test_sftp_lists_its_root(sftp):
    assert [file.name for file in fetch(f"{sftp.url}/").files] == ["pub/my data.csv"]


def test_sftp_takes_the_users_key(sftp):
    sftp.client_key.write_private_key(sftp.known.with_name("id_ed25519"))
    assert content(f"sftp://{USER}@127.0.0.1:{sftp.port}/pub") == CSV.encode()


@pytest.mark.parametrize("case", ["unknown", "changed", "revoked"])
def test_a_host_key_that_is_not_known_is_refused(sftp, case, export):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    lines = {
        "unknown": "",
        "changed": f"[127.0.0.1]:{sftp.port} {other}",
        "revoked": f"{sftp.entry}@revoked * {sftp.host_key}",
    }
    sftp.known.write_text(lines[case])
    for use in (fetch, lambda url: export("select 1 a", url)):
        with pytest.raises(TablehaulError, match=r"SHA256:.*no login was sent") as caught:
            use(f"{sftp.url}/pub/a.csv")
        assert not isinstance(caught.value, TransientError)
    assert sftp.logins == []


@pytest.mark.parametrize("server", ["ftp", "sftp"], indirect=True)
@pytest.mark.parametrize("name", ["a.csv", "out/a.csv"])
def test_an_export_goes_to_a_server_too(server, export, tmp_path, name):
    export("select 1 a", f"{server.url}/{name}")
    assert (tmp_path / "served" / name).read_text() == "a\n1\n"


def test_an_upload_that_is_cut_leaves_the_old_file(sftp, put, export, tmp_path, monkeypatch):
    put("a.csv", CSV)
    send, sizes = paramiko.Channel.send, []

    def cut_send(channel, data):
        sizes.append(len(data))
        if sum(sizes) > 100_000:
            sftp.hang_up()
        return send(channel, data)

    monkeypatch.setattr(paramiko.Channel, "send", cut_send)
    with pytest.raises(TransientError, match="connection dropped"):
        export("select generate_series(1, 100000) a", f"{sftp.url}/a.csv")
    assert (tmp_path / "served/a.csv").read_text() == CSV


def test_a_dated_address(server, put, load_all):
    put("2023/1.csv", CSV)
    dated = server.url + "/{date:%Y/%-m}.csv"
    with pytest.raises(TablehaulError, match=r"lacks 2022-12, 2023-02\.\n.*took 1 other period"):
        load_all(dated, table="t", since="2022-12", until="2023-02")
