"""This package opens a file as its tables, and reads their records as Arrow batches.

`contract` says what a format provides, and `registry` lists the formats.
"""
