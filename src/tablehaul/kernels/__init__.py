"""The loops over bytes and values, as Python that Numba compiles.

A kernel gets bare pointers, so nothing checks its indexes: its caller sizes every array. Its
integers have 64 bits and wrap around. It can neither allocate nor raise, and runs without the GIL.
"""
