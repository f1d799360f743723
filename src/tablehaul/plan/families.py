"""The tables that --flatten and --unnest make of a source's tables, with their names and keys."""

from collections.abc import Mapping

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.formats.spool.nested_table import NestedTable, Nesting
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.messages import Message, listed
from tablehaul.options import IngestOptions
from tablehaul.plan.column_names import snake_case, unique, with_suffix
from tablehaul.plan.nested_spools import Level, holder, nested_names, spelled, take_apart
from tablehaul.plan.planning import name_order, source_column_names
from tablehaul.plan.table_options import keys_of
from tablehaul.records.base import key_of

Groups = dict[str, list[SourceTable]]
"""The source's tables for each of the database's, by its name."""

POSITION = "position"


def with_families(groups: Groups, options: IngestOptions) -> Groups:
    """Return the groups with their objects flattened, and each followed by those of its lists."""
    paths, levels = _paths_by_table(groups, options), {}
    groups = dict(groups)
    for name, group in groups.items():
        reading = options.for_table(name).reading
        spooled = [table for table in group if isinstance(table, SpooledTable)]
        if paths[name] and len(spooled) < len(group):
            raise _no_list(paths[name], [table.name for table in group if table not in spooled])
        if paths[name] or (reading.flatten and any(map(nested_names, spooled))):
            spooled.sort(key=lambda table: name_order(table.name))
            levels[name] = take_apart(spooled, paths[name], reading).by_path
            others = [table for table in group if not isinstance(table, SpooledTable)]
            groups[name] = [*levels[name][""].tables, *others]
    if not any(paths.values()):
        return groups
    columns = {n: source_column_names(g, options.for_table(n).reading) for n, g in groups.items()}
    keys = keys_of(options, columns)
    found: Groups = {}
    for name, group in groups.items():
        family = {name: group}
        if paths[name]:
            keeps_rows = options.for_table(name).load_mode != "replace"
            family = _family(name, levels[name], keys[name], has_digest=keeps_rows)
        if taken := [child for child in family if child != name and child in {*groups, *found}]:
            raise TablehaulError(
                f"A list of {name} would become {listed(taken)}, which is another table's name.",
                Message.of("Load them one by one, with {--select} and {--table}."),
            )
        found |= family
    return found


def _paths_by_table(groups: Groups, options: IngestOptions) -> dict[str, list[str]]:
    """Return the paths of --unnest that apply to each table, as --key's columns would."""
    found: dict[str, set[str]] = {name: set() for name in groups}
    unused = dict.fromkeys(options.reading.unnest)
    for name, group in groups.items():
        spooled = (table for table in group if isinstance(table, SpooledTable))
        nested = {spelled(column) for table in spooled for column in nested_names(table)}
        for text in options.for_table(name).reading.unnest:
            path = spelled(text)
            is_there = any(f"{path}.".startswith(f"{column}.") for column in nested)
            if text.startswith(f"{name}.") and not is_there:
                path = spelled(text.removeprefix(f"{name}."))
            elif not (is_there or len(groups) == 1 or text in options.own_texts(name)):
                continue
            found[name].add(path)
            unused.pop(text, None)
    if unused:
        raise _no_list([*unused], [*groups])
    return {name: sorted(paths) for name, paths in found.items()}


def _no_list(paths: list[str], tables: list[str]) -> TablehaulError:
    return TablehaulError(
        f"There is no list at {listed(paths)} in {listed(tables, 30)}.",
        Message.of(
            "`tablehaul inspect` shows the lists. For one that a delivery may lack, pass"
            " {--unnest:TABLE.PATH}."
        ),
    )


def _family(root: str, levels: Mapping[str, Level], key: list[str], *, has_digest: bool) -> Groups:
    paths = [path for path in levels if path]
    names = unique([f"{root}_{path.replace('.', '_')}" for path in paths], [root])
    tables = {"": root} | dict(zip(paths, names, strict=True))
    prefix = snake_case(root)
    links = {"": [f"{prefix}_{snake_case(name)}" for name in key]}
    if len(key) < 2:
        links[""] = [with_suffix(prefix, "_id")]
    # A change anywhere in the family is a change of each of its tables.
    contents = key_of([table.content_key for table in levels[""].tables], key)
    family: Groups = {}
    for path, level in levels.items():
        if path:
            outer = holder(path, paths)
            added = [*links[outer], POSITION]
            links[path] = [*links[outer], f"{path.replace('.', '_')}_{POSITION}"]
            nesting = Nesting(root=root, parent=tables[outer], path=path, absence=level.absence)
            nesting = nesting.replace(is_empty=not any(level.rows))
        else:
            added = [] if key else links[""]
            nesting = Nesting(root=root, key=key, children=dict(zip(names, paths, strict=True)))
        nesting = nesting.replace(added=len(added))
        own = slice(2, None) if path else slice(None if has_digest else -1)
        family[tables[path]] = [
            NestedTable(**dict(table), nesting=nesting, rows=rows).replace(
                names=added + [_beside(added, name) for name in table.names[own]],
                declared_types=["bigint"] * len(added) + table.declared_types[own],
                content_key=key_of(contents, table.content_key, added, has_digest),
            )
            for table, rows in zip(level.tables, level.rows, strict=True)
        ]
    return family


def _beside(added: list[str], name: str) -> str:
    """Return a field's name, or another if tablehaul adds a column of that name."""
    return f"source_{name}" if snake_case(name) in added else name
