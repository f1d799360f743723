"""This package runs the private PostgreSQL server, and keeps the state of `tablehaul up`."""
