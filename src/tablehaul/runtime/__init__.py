"""This package has what every stage needs at run time: settings, disk, cache, threads, progress."""
