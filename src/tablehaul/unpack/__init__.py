"""This package finds the data files in a download, and in its archives. It parses none."""
