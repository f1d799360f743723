"""This package reads delimited text, such as CSV and TSV."""
