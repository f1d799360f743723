"""This package reads and writes datasets.yaml."""
