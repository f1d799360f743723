"""This package turns the address of a source into local files, with their checksums."""
