"""This package writes tables and queries out as Parquet, CSV, splits, DataFrames and profiles."""
