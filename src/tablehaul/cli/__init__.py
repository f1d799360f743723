"""The `tablehaul` command."""

from tablehaul.runtime.process import gc_paused

with gc_paused():
    from tablehaul.cli.app import main

__all__ = ["main"]
