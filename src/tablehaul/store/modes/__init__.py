"""This package has a module for each --mode, which says what a load does to an existing table."""
