import io
import random
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from base64 import b64decode
from contextlib import nullcontext

import pytest
from packing import ARCHIVES, COMPRESSORS, aes_zip, pack, zip_with_method

from tablehaul.errors import TablehaulError
from tablehaul.fetch.source import fetch
from tablehaul.options import Limits
from tablehaul.plan.source_plan import unpack_source
from tablehaul.runtime import progress

CSV = b"a,b\n1,2\n3,4\n"
# a.csv, by `zip -P s3cret`.
ZIP_CRYPTO = b64decode(
    "UEsDBAoACQAAAA49n13l6dbOGAAAAAwAAAAFAAAAYS5jc3aHMZVH6S1H2bS9WgNI1Ca9cP+jl+u/1bJQSwcI5enW"
    "zhgAAAAMAAAAUEsBAh4DCgAJAAAADj2fXeXp1s4YAAAADAAAAAUAAAAAAAAAAQAAAKSBAAAAAGEuY3N2UEsFBgAA"
    "AAABAAEAMwAAAEsAAAAAAA=="
)
ENCRYPTED_7Z = pack("7z", {"a.csv": CSV}, password="s3cret")
ENCRYPTED_7Z_HEADER = pack("7z", {"a.csv": CSV}, password="s3cret", header_encryption=True)
NOISY = b"a,b\n" + b"".join(b"%d,%d\n" % (n, random.Random(n).getrandbits(60)) for n in range(9000))


@pytest.fixture
def unpacked(home, write):
    def unpacked(content, name="set.bin", select=(), **limits):
        return unpack_source(fetch(str(write(content, name))), list(select), Limits(**limits))

    return unpacked


def files(contents):
    return {data.name: data.file.path.read_bytes() for data in contents.files}


def leftovers(home):
    return [path for path in home.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.mark.parametrize("kind", ARCHIVES)
def test_archives_are_known_by_content_and_only_data_is_kept(unpacked, kind):
    members = {
        "d/one.csv": CSV,
        "two.txt": b"x\ty\n5\t6\n",
        "README.txt": CSV,
        "notes.txt": b"About the data\n\nIt was gathered in spring, by hand.\nUse it well.\n",
        "paper.pdf": b"%PDF-1.4",
        "__MACOSX/d/._one.csv": b"\0\5\26\7",
        "d/.DS_Store": b"\0",
        "Thumbs.db": b"\0",
    }
    assert files(unpacked(pack(kind, members))) == {"d/one.csv": CSV, "two.txt": b"x\ty\n5\t6\n"}


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_file_loses_its_suffix(unpacked, kind):
    assert files(unpacked(COMPRESSORS[kind](CSV), f"t.csv.{kind}")) == {"t.csv": CSV}


def test_plain_text_with_an_archives_name_is_data(unpacked):
    assert files(unpacked(CSV, "t.zip")) == {"t.zip": CSV}


def test_archives_within_archives_are_opened_up_to_a_limit(unpacked):
    inner = pack("7z", {"a.csv.gz": COMPRESSORS["gz"](CSV)})
    assert files(unpacked(pack("zip", {"in.7z": inner}))) == {"in.7z/a.csv": CSV}
    with pytest.raises(TablehaulError, match="--max-nesting"):
        unpacked(pack("zip", {"in.7z": inner}), max_nesting=2)


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_no_member_lands_outside_its_folder(unpacked, tmp_path, kind):
    absolute = tmp_path / "absolute.csv"
    contents = unpacked(pack(kind, {"../../../up.csv": CSV, str(absolute): CSV, "ok.csv": CSV}))
    assert not list(tmp_path.rglob("up.csv"))
    assert not absolute.exists()
    assert len({data.file.path.parent for data in contents.files}) == 1
    assert "leaves the archive" in contents.warnings[0]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_link_is_not_followed(unpacked, write, kind):
    private = write(b"x,y\n7,8\n", "private.csv")
    if kind == "tar":
        link, content = tarfile.TarInfo("link.csv"), b""
        link.type, link.linkname = tarfile.SYMTYPE, str(private)
    else:
        link, content = zipfile.ZipInfo("link.csv"), bytes(private)
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
    contents = unpacked(pack(kind, {link: content, "ok.csv": CSV}))
    assert files(contents) == {"ok.csv": CSV}
    assert "it is a link" in contents.warnings[0]


@pytest.mark.parametrize("kind", [*ARCHIVES, *COMPRESSORS])
@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_archive_is_an_error_and_leaves_nothing(unpacked, home, kind, damage):
    members = {"a.csv": NOISY, "b.csv": NOISY[::-1]}
    data = bytearray(COMPRESSORS[kind](NOISY) if kind in COMPRESSORS else pack(kind, members))
    # A plain tar has checksums on its headers only.
    place = data.index(b"b.csv") if kind == "tar" else len(data) // 3
    if damage == "cut":
        del data[place:]
    else:
        data[place] ^= 0xFF
    with pytest.raises(TablehaulError, match="corrupt or incomplete"):
        unpacked(bytes(data))
    assert not leftovers(home)


def test_a_7z_header_with_an_unknown_field_is_damage(unpacked):
    header = b"\x54\x00"
    start = struct.pack("<QQI", 0, len(header), zlib.crc32(header))
    data = b"7z\xbc\xaf\x27\x1c\0\4" + struct.pack("<I", zlib.crc32(start)) + start
    with pytest.raises(TablehaulError, match=r"corrupt or incomplete 7z archive \(TypeError"):
        unpacked(data + header)


@pytest.mark.parametrize("kind", ["zip", "7z"])
def test_any_damage_gives_an_error_or_the_true_content(unpacked, kind):
    whole = pack(kind, {"a.csv": CSV})
    for place in range(8, len(whole)):
        data = bytearray(whole)
        data[place] ^= 0x55
        try:
            contents = unpacked(bytes(data))
        except TablehaulError:
            continue
        assert list(files(contents).values()) == [CSV]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "t.csv", "is empty"),
        (b"\xef\xbb\xbf\r\n \n", "t.csv", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "t.csv", "Git LFS"),
        (b"not an archive at all", "t.7z", "a corrupt archive"),
        (pack("zip", {"[Content_Types].xml": b""}), "t.docx", "office document"),
        (ENCRYPTED_7Z, "t.7z", "password"),
        (ENCRYPTED_7Z_HEADER, "t.7z", "password"),
        (pack("zip", {"README.md": b"hello"}), "t.zip", "no data file"),
    ],
    ids=range(8),
)
def test_what_is_not_data_is_named(unpacked, content, name, message):
    with pytest.raises(TablehaulError, match=message):
        unpacked(content, name)


@pytest.mark.parametrize("kind", ["zip", "7z", "tar"])
def test_members_that_cannot_be_loaded_are_warned_of(unpacked, kind):
    contents = unpacked(pack(kind, {"a.csv": CSV, "b.rds": b"x", "c.csv": b""}))
    assert files(contents) == {"a.csv": CSV}
    assert sorted(warning.split()[0] for warning in contents.warnings) == ["b.rds", "c.csv"]


def test_select_picks_members_and_keeps_their_side_files(unpacked):
    archive = pack("zip", {"d/a.data": CSV, "d/a.names": b"x", "b.csv": CSV, "README": CSV})
    (data,) = unpacked(archive, select=["A.*"]).files
    assert (data.name, len(data.side_files)) == ("d/a.data", 1)
    assert list(files(unpacked(archive, select=["README"]))) == ["README"]


@pytest.mark.parametrize("limit", ["max_tables", "max_members"])
def test_counts_are_limited(unpacked, limit):
    archive = pack("zip", {f"{n}.csv": CSV for n in range(4)})
    assert len(unpacked(archive, **{limit: 4}).files) == 4
    with pytest.raises(TablehaulError, match=limit.replace("_", "-")):
        unpacked(archive, **{limit: 3})


@pytest.mark.parametrize("kind", ["zip", "gz"])
def test_unpacking_stops_short_of_filling_the_disk(unpacked, home, tmp_path, monkeypatch, kind):
    big = CSV * 10_000_000
    archive = pack(kind, {"a.csv": big}) if kind == "zip" else COMPRESSORS[kind](big, 1)
    monkeypatch.setenv("TABLEHAUL_DISK_RESERVE", str(shutil.disk_usage(tmp_path).free - 5_000_000))
    with pytest.raises(TablehaulError, match="can be spared"):
        unpacked(archive)
    assert not leftovers(home)


def test_a_zip_that_declares_too_much_is_refused_before_a_byte_is_unpacked(unpacked, home):
    entry = zipfile.ZipInfo("a.csv")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(entry, CSV)
        entry.file_size = 10**18
    seen = []
    with (
        progress.add_display(lambda label, total: nullcontext(lambda n: seen.append(label))),
        pytest.raises(TablehaulError, match="can be spared"),
    ):
        unpacked(buffer.getvalue())
    assert (seen, leftovers(home)) == (["Reading set.bin"], [])


@pytest.mark.parametrize("method", [9, 93], ids=["deflate64", "zstd"])
def test_methods_that_zipfile_lacks(unpacked, method):
    text = NOISY + CSV * 200_000
    archive = bytearray(zip_with_method(method, "a.csv", text))
    assert files(unpacked(bytes(archive))) == {"a.csv": text}
    archive[len(archive) // 2] ^= 0xFF
    with pytest.raises(TablehaulError, match="corrupt or incomplete"):
        unpacked(bytes(archive))


@pytest.mark.parametrize(
    "archive",
    [
        ZIP_CRYPTO,
        aes_zip({"a.csv": CSV}, "s3cret"),
        aes_zip({"a.csv": CSV}, "s3cret", 128, zipfile.ZIP_STORED),
        aes_zip({"a.csv": CSV}, "s3cret", 192, zipfile.ZIP_BZIP2),
        ENCRYPTED_7Z,
        ENCRYPTED_7Z_HEADER,
    ],
    ids=range(6),
)
def test_a_password_comes_from_the_environment(unpacked, home, monkeypatch, archive):
    with pytest.raises(TablehaulError, match="Put the password in TABLEHAUL_ARCHIVE_PASSWORD"):
        unpacked(archive)
    monkeypatch.setenv("TABLEHAUL_ARCHIVE_PASSWORD", "wr0ng")
    with pytest.raises(TablehaulError, match="does not open with the password"):
        unpacked(archive)
    assert not leftovers(home)
    monkeypatch.setenv("TABLEHAUL_ARCHIVE_PASSWORD", "s3cret")
    assert files(unpacked(archive)) == {"a.csv": CSV}


def test_an_altered_aes_member_is_noticed(unpacked, monkeypatch):
    monkeypatch.setenv("TABLEHAUL_ARCHIVE_PASSWORD", "x")
    archive = bytearray(aes_zip({"a.csv": NOISY}, "x", method=zipfile.ZIP_STORED))
    assert files(unpacked(aes_zip({"a.csv": NOISY * 9}, "x"))) == {"a.csv": NOISY * 9}
    archive[999] ^= 1
    with pytest.raises(TablehaulError, match="corrupt"):
        unpacked(bytes(archive))


@pytest.mark.parametrize("kind", ["zip", "7z", "tar.gz"])
def test_only_what_is_selected_is_unpacked(unpacked, home, kind):
    members = {"a.names": b"A", "a.data": CSV, "b.names": b"B", "b.data": NOISY, "x.zip": b"PK\3\4"}
    contents = unpacked(pack(kind, members), select=["a.data"])
    kept = {path.read_bytes() for path in leftovers(home) if path.suffix != ".json"}
    assert (kept, contents.other_files) == ({b"A", CSV}, 3)


@pytest.mark.parametrize(
    ("select", "names"),
    [
        ("in.zip", ["in.zip/c.csv"]),
        ("c.*", ["in.zip/c.csv"]),
        ("2024/", ["2024/b[1].csv"]),
        ("b[1].csv", ["2024/b[1].csv"]),
    ],
)
def test_select_reaches_into_folders_and_archives(unpacked, select, names):
    archive = pack(
        "zip", {"a.csv": CSV, "2024/b[1].csv": CSV, "in.zip": pack("zip", {"c.csv": CSV})}
    )
    assert list(files(unpacked(archive, select=[select]))) == names


def test_thousands_of_other_files_are_counted_and_left_packed(unpacked):
    members = {f"img/{n}.jpg": b"\xff\xd8\xff" for n in range(20_000)}
    members |= {f"reviews/{n}.txt": b"A fine film." for n in range(3_000)}
    tables = {f"{n}.txt": CSV for n in range(12)}
    # Ten trials of the reviews, and the tables.
    contents = unpacked(pack("zip", members | tables), max_members=22)
    assert (files(contents), contents.other_files) == (tables, 23_000)
    assert [str(warning).split()[0] for warning in contents.warnings] == ["10", "2,990"]
