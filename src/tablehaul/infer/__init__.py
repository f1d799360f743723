"""This package finds the type that holds every value of a column, and converts the values to it."""
