"""Turn the address of a dataset into typed PostgreSQL tables and Parquet files."""
