"""This package turns a source's files into a plan for each table, and reads rows under it."""
