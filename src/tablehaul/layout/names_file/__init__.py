"""This package reads column names from the .names file beside a data file."""
