"""A way to act while a load is running."""

from contextlib import contextmanager

from tablehaul.runtime import progress


@contextmanager
def midway(action):
    """Do something once, when a load has committed its first chunk."""
    pending = [action]

    @contextmanager
    def display(label, total):
        yield lambda size: label.startswith("Loading") and pending and pending.pop()()

    token = progress.display.set(display)
    try:
        yield
    finally:
        progress.display.reset(token)
