"""Batches become PostgreSQL tables."""
