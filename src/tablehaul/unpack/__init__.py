"""An archive becomes data files and the side files that describe them."""
