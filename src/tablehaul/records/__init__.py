"""This package has the small records that pass between stages."""
