"""Arrow arrays as the other packages use them: NumPy views, exact decimals and column types."""
