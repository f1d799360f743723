"""A SQLite file's keys are carried over while its rows meet them."""

import sqlite3
from contextlib import closing, nullcontext

import pytest
from engine import roll_back

from tablehaul.errors import TablehaulError
from tablehaul.store.dropping import drop_table, find_known

KEYS = (
    "select conrelid::regclass || ' ' || pg_get_constraintdef(oid) from pg_constraint"
    " where connamespace = 'public'::regnamespace and contype <> 'n'"
)
SCHEMA = """
    create table Artist (Code text primary key, name text unique, boss text references ARTIST);
    create table album (artist text references artist (code), no int, primary key (artist, no));
    create table track (
        artist text, no int, singer text references artist (name), x int references gone,
        foreign key (artist, no) references album);
    insert into artist values ('a', 'Ann', null), ('b', 'Bob', 'a');
    insert into album values ('a', 1);
    insert into track values ('a', 1, 'Bob', 5);
"""
ALBUM_TO_ARTIST = "album FOREIGN KEY (artist) REFERENCES artist(code)"
OF_CODE = {
    ALBUM_TO_ARTIST,
    "artist PRIMARY KEY (code)",
    "artist FOREIGN KEY (boss) REFERENCES artist(code)",
}
ALL = OF_CODE | {
    "album PRIMARY KEY (artist, no)",
    "artist UNIQUE (name)",
    "track FOREIGN KEY (artist, no) REFERENCES album(artist, no)",
    "track FOREIGN KEY (singer) REFERENCES artist(name)",
}


@pytest.fixture
def night(load_all, tmp_path):
    def night(changes="", **options):
        path = tmp_path / "music.db"
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as database:
            database.executescript(SCHEMA + changes)
        done = load_all(path, keep=1, **options)
        return [warning for loaded in done.values() for warning in loaded.warnings]

    return night


def keys(db):
    return {text for (text,) in db(KEYS)}


def test_keys_come_and_go_with_the_rows(night, db):
    assert not night()
    assert keys(db) == ALL

    (warning,) = night("insert into album values ('z', 1)")
    assert "album is left without its source's foreign key (artist) to artist" in warning
    assert "(artist)=(z)" in warning
    assert keys(db) == ALL - {ALBUM_TO_ARTIST}

    warnings = night("insert into artist values (null, 'Nul', null)")
    assert "primary key (code)" in "".join(warnings)
    assert keys(db) == ALL - OF_CODE

    assert not night()
    assert keys(db) == ALL
    assert len(roll_back("artist")) == len(OF_CODE)
    assert db.one("select count(*) from artist") == 3


def test_tables_may_be_loaded_and_dropped_one_by_one(night, db):
    night()
    assert not night("insert into artist values ('c', 'Cy', null)", select="*Artist")
    assert keys(db) == ALL
    (warning,) = night("update artist set name = 'Bo' where code = 'b'", select="*Artist")
    assert "track is left without" in warning
    drop_table(find_known("artist"), nullcontext([]))
    night("insert into album values ('b', 1)", select="*album", mode="append", force=True)
    assert db.one("select count(*) from album") == 3


def test_the_users_own_keys_never_give_way(night, db):
    night()
    db("comment on constraint album_artist_fkey on album is null")
    with pytest.raises(TablehaulError, match="album_artist_fkey of album would not hold"):
        night("insert into album values ('z', 1)")
    assert keys(db) == ALL
