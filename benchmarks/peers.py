"""A script that runs one of tablehaul's peers, in the environment of peers.txt.

It is called as `peers.py NAME JOB`, where NAME is one of its functions and JOB is a JSON object.
"""

import csv
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_DIALECT = {"encoding": "utf-8", "delimiter": ",", "decimal": ".", "dates": "%Y-%m-%d"}


def pandas_to_sql(job: SimpleNamespace) -> None:
    """Load with pandas, in chunks and by COPY, which is the quickest method in its manual."""
    import pandas
    from sqlalchemy import create_engine

    def copy(table: Any, connection: Any, keys: list[str], rows: Iterator[Any]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        text.seek(0)
        statement = f"COPY {job.schema}.t FROM STDIN (FORMAT csv)"
        connection.connection.cursor().copy_expert(statement, text)

    engine = create_engine(job.url.replace("postgresql:", "postgresql+psycopg2:"))
    with engine.begin() as connection:
        for frame in pandas.read_csv(
            job.source,
            header=0,
            names=list(job.columns),
            sep=job.delimiter,
            decimal=job.decimal,
            encoding=job.encoding,
            parse_dates=[name for name, kind in job.columns.items() if kind == "date"],
            date_format=job.dates,
            chunksize=2_000_000 // len(job.columns),
        ):
            frame.to_sql(
                "t", connection, schema=job.schema, if_exists="append", index=False, method=copy
            )


def _duckdb(job: SimpleNamespace) -> Any:
    """Return a DuckDB connection with the PostgreSQL database attached as `pg`."""
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    package = Path(str(files("duckdb_extension_postgres_scanner")))
    database.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    database.execute(f"SET enable_progress_bar = false; ATTACH '{job.url}' AS pg (TYPE postgres)")
    database.execute("SET preserve_insertion_order = false")
    return database


def duckdb_defaults(job: SimpleNamespace, extra_options: str = "") -> None:
    """Load with DuckDB's `read_csv`, which infers the types from a sample by default."""
    _duckdb(job).execute(
        f"CREATE TABLE pg.{job.schema}.t AS FROM read_csv('{job.source}', normalize_names = true,"
        f" encoding = '{job.encoding}', decimal_separator = '{job.decimal}',"
        f" dateformat = '{job.dates}'{extra_options})"
    )


def duckdb_exact(job: SimpleNamespace) -> None:
    """Load with DuckDB, with types inferred from the whole file and with exact decimals."""
    types = {name: "DECIMAL(18,2)" for name, kind in job.columns.items() if kind == "numeric"}
    extra_options = f", sample_size = -1, names = {list(job.columns)}"
    if types:
        extra_options += f", types = {types}"
    duckdb_defaults(job, extra_options)


def duckdb_export(job: SimpleNamespace) -> None:
    """Export the table `declared` to Parquet with DuckDB."""
    _duckdb(job).execute(f"COPY pg.{job.schema}.declared TO '{job.source}' (COMPRESSION zstd)")


def file_sums(job: SimpleNamespace) -> None:
    """Print the totals of Parquet or CSV files, in the form in which psql prints them."""
    print(*_duckdb(job).execute(f"SELECT {job.sums} FROM '{job.source}'").fetchone(), sep="|")


def dlt_arrow(job: SimpleNamespace) -> None:
    """Load with dlt, from Arrow batches, through Parquet and ADBC."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR=job.scratch)
    os.environ.update(DATA_WRITER__FILE_MAX_ITEMS="1000000", LOAD__WORKERS="2")
    import dlt
    import pyarrow as pa
    import pyarrow.csv

    kinds = {"text": pa.string(), "bigint": pa.int64(), "numeric": pa.decimal128(18, 2)}
    types = {name: kinds.get(kind, pa.timestamp("us")) for name, kind in job.columns.items()}

    def batches() -> Iterator[Any]:
        yield from pyarrow.csv.open_csv(
            job.source,
            pyarrow.csv.ReadOptions(
                column_names=list(types), skip_rows=1, encoding=job.encoding, block_size=8 << 20
            ),
            pyarrow.csv.ParseOptions(delimiter=job.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                decimal_point=job.decimal,
                timestamp_parsers=[job.dates],
                strings_can_be_null=True,
            ),
        )

    # dlt insists on a password and a host. The socket in the URL's query overrides them.
    destination = dlt.destinations.postgres(job.url.replace("@/", ":unused@localhost/"))
    pipeline = dlt.pipeline("benchmark", destination=destination, dataset_name=job.schema)
    pipeline.run(batches(), table_name="t", loader_file_format="parquet")


if __name__ == "__main__":
    given = SimpleNamespace(**_DIALECT | json.loads(sys.argv[2]))
    with tempfile.TemporaryDirectory() as given.scratch:
        globals()[sys.argv[1]](given)
