"""This package holds columns of values in Arrow arrays, and converts between their forms."""
