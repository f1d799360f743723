"""tablehaul turns the address of a dataset into typed PostgreSQL tables and Parquet files."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tablehaul.write.dataframe import dataframe

__all__ = ["dataframe"]


def __getattr__(name: str) -> Any:
    """Import `dataframe` on first use, so that pandas is imported only when it is needed."""
    if name != "dataframe":
        raise AttributeError(name)
    from tablehaul.write.dataframe import dataframe

    return dataframe
