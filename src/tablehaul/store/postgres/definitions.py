"""A table's definition apart from its name and its rows, and copying it to another table.

Owner, grants, constraints, indexes, comments and the usual settings are copied. The rest of the
catalog's rows is only compared, so that a property which is not known here is never lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import literal, quoted, run

# These fields of pg_class are about the name and the rows, or are read apart.
_OTHER_FIELDS = """to_jsonb(c) - '{oid, relname, reltype, relfilenode, reltoastrelid, relnatts,
    relpages, reltuples, relallvisible, relallfrozen, relfrozenxid, relminmxid, relchecks,
    relhasindex, relhasrules, relhastriggers, relhassubclass, relowner, relacl, reloptions
    }'::text[]"""
_OPTIONS = "SELECT format('{}%I = %L', option_name, option_value) FROM pg_options_to_table({})"
_TOAST_OPTIONS = "(SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid)"
_TABLE = text(
    f"""
    SELECT pg_get_userbyid(relowner), obj_description(oid, 'pg_class'),
        ARRAY({_OPTIONS.format("", "reloptions")}
            UNION ALL {_OPTIONS.format("toast.", _TOAST_OPTIONS)}),
        {_OTHER_FIELDS}
    FROM pg_class c WHERE oid = to_regclass(:name)
    """
)
# Of a column's options, users can set only the n_distinct ones. A server may keep its own there.
_COLUMNS = text(
    f"""
    SELECT attname, attnotnull, nullif(attstattarget, -1), col_description(attrelid, attnum),
        ARRAY({_OPTIONS.format("", "attoptions")}
            WHERE starts_with(option_name, 'n_distinct')),
        to_jsonb(a) - '{{attrelid, attnum, attnotnull, attstattarget, attoptions, attacl,
            atthasmissing, attmissingval}}'::text[]
    FROM pg_attribute a WHERE attrelid = to_regclass(:name) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
    """
)
_GRANTS = text(
    """
    SELECT privilege_type || place, CASE grantee WHEN 0 THEN 'PUBLIC'
        ELSE grantee::regrole::text END, is_grantable, grantor
    FROM (
        SELECT '', coalesce(relacl, acldefault('r', relowner)) FROM pg_class
        WHERE oid = to_regclass(:name)
        UNION ALL SELECT format(' (%I)', attname), attacl FROM pg_attribute
        WHERE attrelid = to_regclass(:name) AND NOT attisdropped
    ) lists (place, list), aclexplode(list)
    """
)
_CONSTRAINTS = text(
    """
    SELECT conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')
    FROM pg_constraint WHERE conrelid = to_regclass(:name) AND conindid = 0 ORDER BY conname
    """
)
_INDEXES = text(
    f"""
    SELECT c.relname, indisunique,
        substr(whole, strpos(whole, tail.start) + length(tail.start)),
        pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'),
        obj_description(c.oid, 'pg_class'), indisclustered,
        {_OTHER_FIELDS} || jsonb_build_object('valid', indisvalid, 'targets', ARRAY(
            SELECT attstattarget FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
    LEFT JOIN pg_constraint k ON (conrelid, conindid) = (indrelid, indexrelid),
    pg_get_indexdef(indexrelid) whole,
    format('%I ON %s.%I ', c.relname, t.relnamespace::regnamespace, t.relname) tail (start)
    WHERE indrelid = to_regclass(:name) ORDER BY c.oid
    """
)


class _Column(NamedTuple):
    name: str
    is_not_null: bool
    statistics_target: int | None
    comment: str | None
    options: list[str]
    other_fields: dict[str, Any]


class _Grant(NamedTuple):
    privilege: str
    grantee: str
    is_grantable: bool
    grantor: int


class _Constraint(NamedTuple):
    name: str
    clause: str
    comment: str | None


@dataclass
class _Index:
    name: str = field(compare=False)
    is_unique: bool
    clause: str
    """Its definition, from USING on."""
    constraint: str | None
    constraint_comment: str | None
    comment: str | None
    is_clustered: bool
    other_fields: dict[str, Any]


@dataclass
class Definition:
    """Equal for two tables that differ only in their rows, and their and their indexes' names."""

    owner: str
    comment: str | None
    options: list[str]
    other_fields: dict[str, Any]
    columns: list[_Column]
    grants: set[_Grant]
    constraints: list[_Constraint]
    indexes: list[_Index]

    @property
    def uncopied(self) -> list[dict[str, Any]]:
        """What another table must have already, such as the columns' types and the tablespace."""
        return [self.other_fields, *(column.other_fields for column in self.columns)]


def definition_of(connection: Connection, table: Target) -> Definition:
    def rows(query: Any) -> Any:
        return connection.execute(query, {"name": table.sql})

    owner, comment, options, other_fields = rows(_TABLE).one()
    return Definition(
        owner,
        comment,
        options,
        other_fields,
        columns=[_Column(*row) for row in rows(_COLUMNS)],
        grants={_Grant(*row) for row in rows(_GRANTS)},
        constraints=[_Constraint(*row) for row in rows(_CONSTRAINTS)],
        indexes=[_Index(*row) for row in rows(_INDEXES)],
    )


def copy_definition(connection: Connection, definition: Definition, table: Target) -> None:
    """Give a bare table a definition, with indexes that are named after that table."""
    run(connection, f"ALTER TABLE {table.sql} OWNER TO {quoted(definition.owner)}")
    found: Any = connection.execute(_GRANTS, {"name": table.sql})
    grants = {_Grant(*row) for row in found}
    statements = [
        *(
            f"REVOKE {g.privilege} ON {table.sql} FROM {g.grantee}"
            for g in grants - definition.grants
        ),
        *(
            f"GRANT {g.privilege} ON {table.sql} TO {g.grantee}"
            + (" WITH GRANT OPTION" if g.is_grantable else "")
            for g in definition.grants - grants
        ),
    ]
    # In one statement, all the constraints are checked in one scan.
    if changes := ", ".join(_changes(definition)):
        statements.append(f"ALTER TABLE {table.sql} {changes}")
    comments = {f"TABLE {table.sql}": definition.comment}
    comments |= {f"COLUMN {table.sql}.{quoted(c.name)}": c.comment for c in definition.columns}
    for constraint in definition.constraints:
        comments[f"CONSTRAINT {quoted(constraint.name)} ON {table.sql}"] = constraint.comment
    for number, index in enumerate(definition.indexes):
        own = table.replace(name=f"{table.name}_{number}")
        statements += _index_statements(index, quoted(own.name), table)
        comments[f"INDEX {own.sql}"] = index.comment
        comments[f"CONSTRAINT {quoted(own.name)} ON {table.sql}"] = index.constraint_comment
    statements += (
        f"COMMENT ON {on} IS {literal(words)}" for on, words in comments.items() if words
    )
    if statements:
        run(connection, "; ".join(statements))


def _changes(definition: Definition) -> Iterator[str]:
    """Yield the clauses of ALTER TABLE for the settings, and the constraints without an index."""
    yield from (f"SET ({option})" for option in definition.options)
    for constraint in definition.constraints:
        yield f"ADD CONSTRAINT {quoted(constraint.name)} {constraint.clause}"
    # From PostgreSQL 18 on, NOT NULL is among the constraints.
    has_named_nulls = any(c.clause.startswith("NOT NULL") for c in definition.constraints)
    for column in definition.columns:
        alter = f"ALTER {quoted(column.name)} SET"
        yield from (f"{alter} ({option})" for option in column.options)
        if column.is_not_null and not has_named_nulls:
            yield f"{alter} NOT NULL"
        if column.statistics_target is not None:
            yield f"{alter} STATISTICS {column.statistics_target}"


def _index_statements(index: _Index, name: str, table: Target) -> Iterator[str]:
    if index.constraint:
        yield f"ALTER TABLE {table.sql} ADD CONSTRAINT {name} {index.constraint}"
    else:
        yield f"CREATE {'UNIQUE ' * index.is_unique}INDEX {name} ON {table.sql} {index.clause}"
    if index.is_clustered:
        yield f"ALTER TABLE {table.sql} CLUSTER ON {name}"
