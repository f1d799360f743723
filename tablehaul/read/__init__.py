"""A data file becomes a layout, column types and Arrow batches."""
