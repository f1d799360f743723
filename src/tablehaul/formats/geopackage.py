"""What sets a GeoPackage apart from other SQLite databases."""

import sqlite3

from tablehaul.messages import MessageLike, listed

_BOOKKEEPING = ("gpkg_", "gpkgext_", "rtree_")


def bookkeeping_tables(tables: list[str]) -> set[str]:
    """Return those of a database's tables that only describe or index a GeoPackage's data."""
    is_geopackage = "gpkg_contents" in tables
    return {table for table in tables if is_geopackage and table.startswith(_BOOKKEEPING)}


def geometry_warnings(database: sqlite3.Connection, table: str) -> list[MessageLike]:
    """Return a warning if the table has a GeoPackage's geometry."""
    if not database.execute("SELECT 1 FROM pragma_table_info('gpkg_geometry_columns')").fetchone():
        return []
    query = "SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE"
    columns = [str(name) for (name,) in database.execute(query, [table])]
    warning = (
        f"{listed(columns)} is a GeoPackage's geometry, which is not read: it is loaded as bytes."
        " To get it as jsonb, convert the layer to GeoJSON with ogr2ogr, and load that."
    )
    return [warning] if columns else []
