"""Turn the address of a dataset into typed PostgreSQL tables and Parquet files."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tablehaul.write.dataframe import dataframe

__all__ = ["dataframe"]


def __getattr__(name: str) -> Any:
    """pandas is imported only for those who ask for a DataFrame."""
    if name != "dataframe":
        raise AttributeError(name)
    from tablehaul.write.dataframe import dataframe

    return dataframe
