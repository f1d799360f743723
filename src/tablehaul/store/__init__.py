"""This package loads batches into PostgreSQL tables, and keeps the ledger of those loads."""
