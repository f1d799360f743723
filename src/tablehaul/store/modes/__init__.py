"""Each load mode is a module of this package."""
