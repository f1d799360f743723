"""A replace renames its staging table where nobody could tell, and otherwise moves the rows."""

import re
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import engine
import psycopg2.extras
import pytest
from interrupting import midway

from tablehaul.errors import TablehaulError
from tablehaul.servers.programs import server_folder
from tablehaul.store.postgres.swap import Swap
from tablehaul.store.source_load import SourceLoad
from tablehaul.write.rows.postgres import PostgresRows

OLD = "id,name,size\n1,Ada,5\n2,Bo,6\n"
NEW = "id,name,size\n3,Cy,7\n4,Di,8\n5,Ed,9\n"
NEW_ROWS = [(3, "Cy", 7), (4, "Di", 8), (5, "Ed", 9)]
ROWS = "table t order by id"
OID = "select 't'::regclass::oid"


def dumped(db):
    """All that pg_dump says about the schema public, as lines in no order."""
    pg_dump = (server_folder() / "postgres").resolve().with_name("pg_dump")
    script = subprocess.check_output([pg_dump, "-s", "-N_tablehaul", db.url], text=True)
    return set(re.sub(r"\\(un)?restrict .*", "", script).splitlines())


@pytest.fixture
def replace(load, db):
    """A function that replaces the old rows of t, and returns whether staging was renamed."""
    load(OLD)

    def replace(text=NEW, **options):
        before = db.one(OID)
        load(text, **options)
        return db.one(OID) != before

    return replace


@pytest.fixture
def role(db, cluster):
    name = f"role_{uuid.uuid4().hex}"
    cluster(f"create role {name} login; create role {name}_2")
    return name


@contextmanager
def reader(db, statement):
    with db.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"set transaction isolation level repeatable read; {statement}")
        yield cursor


def before(monkeypatch, owner, method, action):
    real = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self: (action(), real(self))[1])


def test_the_whole_definition_goes_over(replace, db, role):
    db(
        f"""alter default privileges grant insert, select on tables to {role}_2;
        alter table t owner to {role}; revoke truncate on t from {role};
        grant select on t to public; grant select on t to {role}_2 with grant option;
        grant update (name) on t to {role}_2;
        alter table t add constraint "a key; 100%" primary key (id), add unique (name) deferrable,
            add exclude (size with =), add constraint small check (size < 100),
            alter name set not null, alter name set statistics 7, alter id set (n_distinct = -1),
            set (fillfactor = 80, autovacuum_enabled = off, toast.autovacuum_enabled = off);
        create unique index "on t: 1" on t (lower(name) desc) include (id) where size > 1;
        create index on t using brin (size) with (pages_per_range = 4);
        alter table t cluster on "a key; 100%";
        comment on table t is 'Ada''s \\ :table'; comment on column t.size is 'shoes';
        comment on index "on t: 1" is 'mine'; comment on constraint small on t is 'a rule';
        comment on constraint "a key; 100%" on t is 'the key'"""
    )
    definition = dumped(db)
    assert replace()
    assert dumped(db) == definition
    assert (db(ROWS), db.tables()) == (NEW_ROWS, ["t"])
    assert db.one("select count(*) from pg_stats where tablename in ('t', 'on t: 1')") == 4


FUNCTION = "create function f() returns {} language plpgsql as 'begin return {}; end';"
REASONS = [
    "create view v as table t",
    "create table u (t t)",
    "create table u (t t[])",
    "create function f(t) returns int language sql as 'select 1'",
    "create table u (id bigint primary key); insert into u select generate_series(1, 9);"
    " alter table t add foreign key (id) references u",
    "alter table t add primary key (id), add foreign key (id) references t",
    FUNCTION.format("trigger", "new") + "create trigger f before insert on t execute function f()",
    FUNCTION.format("event_trigger", "")
    + "create event trigger f on sql_drop execute function f()",
    "create rule r as on update to t do nothing",
    "create policy p on t using (true)",
    "alter table t enable row level security",
    "create publication p for table t",
    "create statistics s on id, size from t",
    "create table u (id bigint); alter table t inherit u",
    "create sequence s owned by t.id",
    "alter extension plpgsql add table t",
    "alter table t add note text",
    "alter table t alter size set default 0",
    "alter table t alter size type integer",
    'alter table t alter name type text collate "C"',
    "alter table t alter name set storage external",
    "alter table t replica identity full",
    "alter table t set unlogged",
    "alter table t add check (size > 6) not valid",
    "alter table t add primary key (id) with (fillfactor = 50)",
]


def test_what_cannot_go_over_keeps_the_table(load, db):
    for reason in REASONS:
        load(OLD)
        db(reason)
        oid, definition = db.one(OID), dumped(db)
        load(NEW)
        rows = db("select id, name, size from t order by 1")
        assert (db.one(OID), rows, dumped(db)) == (oid, NEW_ROWS, definition), reason
        if "extension" in reason:
            db(reason.replace(" add ", " drop "))
        db("drop publication if exists p; drop schema public cascade; create schema public")


def test_a_standby_keeps_the_table(replace, db):
    factory = psycopg2.extras.PhysicalReplicationConnection
    with ExitStack() as stack:
        stack.callback(psycopg2.connect(db.url, connection_factory=factory).close)
        assert not replace()


def test_only_the_owner_swaps_and_needs_no_more_rights(replace, db, role, monkeypatch):
    db(
        f"grant all on schema public, _tablehaul to {role};"
        f"grant all on all tables in schema public, _tablehaul to {role}"
    )
    monkeypatch.setenv("TABLEHAUL_DATABASE_URL", f"{db.url}&user={role}")
    assert not replace()
    db(f"alter table t owner to {role}")
    assert replace(OLD)
    with reader(db, "select 1") as cursor:
        assert not replace()
        cursor.execute("select count(*) from t")
        assert cursor.fetchall() == [(2,)]


def test_a_snapshot_from_between_two_chunks_sees_the_old_rows(replace, db):
    many = "id,name,size\n" + "".join(f"{n},Cy,7\n" for n in range(5000))
    with ExitStack() as stack:
        cursors = []
        with midway(lambda: cursors.append(stack.enter_context(reader(db, "select 1")))):
            assert not replace(many, chunk_size="2kB")
        cursors[0].execute("select count(*) from t")
        assert cursors[0].fetchall() == [(2,)]


@pytest.mark.parametrize(
    ("first", "is_renamed", "rows"), [("select 1", True, 3), ("table u", False, 2)]
)
def test_a_later_snapshot_sees_all_tables_old_or_all_new(
    load_all, write, db, monkeypatch, first, is_renamed, rows
):
    def deliver(text):
        write(text, "both/t.csv")
        load_all(write(text, "both/u.csv").parent, keep=1)

    deliver(OLD)
    oid, cursors = db.one(OID), []
    with ExitStack() as stack:
        begin = lambda: cursors.append(stack.enter_context(reader(db, first)))  # noqa: E731
        before(monkeypatch, SourceLoad, "publish", begin)
        deliver(NEW)
        cursors[0].execute("select (select count(*) from t), (select count(*) from u)")
        assert (cursors[0].fetchall(), db.one(OID) != oid) == ([(rows, rows)], is_renamed)
    engine.roll_back()
    assert db.one("select count(*) from u") == 2


def test_an_export_that_a_swap_overtakes_keeps_the_sources_names(replace, export, monkeypatch):
    has_snapshot, is_swapped, exports = threading.Event(), threading.Event(), []

    def open_late(*arguments, **options):
        has_snapshot.set()
        is_swapped.wait(60)
        return PostgresRows(*arguments, **options)

    def begin():
        exports.append(pool.submit(export, "t", "t.csv", source_names=True))
        has_snapshot.wait(60)

    monkeypatch.setattr("tablehaul.write.rows.opening.PostgresRows", open_late)
    before(monkeypatch, SourceLoad, "publish", begin)
    with ThreadPoolExecutor(1) as pool:
        assert replace(NEW.upper())
        is_swapped.set()
    assert exports[0].result().read_text() == NEW.upper()


def test_one_table_with_a_view_keeps_the_others_too(load_all, write, db):
    oids = set()
    for text in (OLD, NEW):
        write(text, "both/t.csv")
        load_all(write(text, "both/u.csv").parent)
        db("create or replace view v as table u")
        oids.add(db.one(OID))
    assert (len(oids), db(ROWS)) == (1, NEW_ROWS)


@pytest.mark.parametrize(
    "change", ["revoke select on t from public", "create view v as table t"], ids=["grant", "view"]
)
def test_a_change_while_indexes_are_built_is_kept(replace, db, monkeypatch, change):
    db("grant select on t to public")
    before(monkeypatch, Swap, "lock", lambda: db(change))
    assert not replace()
    is_public = db.one("select has_table_privilege('public', 't', 'select')")
    assert (db(ROWS), is_public) == (NEW_ROWS, "view" in change)


def test_rows_that_break_a_constraint_change_nothing(replace, db):
    db("alter table t add constraint small check (size < 9)")
    with pytest.raises(TablehaulError, match=r'(?s)relation "t" violates.*"small".*not changed'):
        replace()
    assert (db.one("select count(*) from t"), db.tables()) == (2, ["t"])


def test_options_and_the_ledger_follow_the_table(replace, load, db):
    options = {"key": "id", "index": "name", "keep": 2, "not_null": "id", "on_bad_row": "reject"}
    assert replace(**options)
    assert replace(OLD + "9,Fay,1\n", **options)
    assert db("select indexname from pg_indexes where tablename = 't' order by 1") == [
        ("t_name_idx",),
        ("t_pkey",),
    ]
    assert db("select distinct relation::oid from _tablehaul.loads") == db(OID)
    assert load(OLD + "9,Fay,1\n", **options).report.status == "unchanged"
    engine.roll_back()
    assert db(ROWS) == NEW_ROWS
    engine.roll_back()
    assert db.one("select count(*) from t") == 2


def test_settled_types_are_swapped_too(load, db):
    load("id,price,day\n1,1.5,2024-01-31\n")
    oid = db.one(OID)
    load("id,price,day\n2,3,\n")
    assert (db.one(OID) != oid, db("table t")) == (True, [(2, 3, None)])
