"""This package reads Excel and OpenDocument workbooks."""
