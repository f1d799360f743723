"""Ctrl-C ends a wait for other threads, whichever thread the system gives the signal to."""

import signal
import threading
import time

import pytest

from tablehaul.runtime.parallel import parallel_map, pause, run_concurrently


def mapped(work, items, workers):
    with parallel_map(work, items, workers) as results:
        return list(results)


@pytest.mark.parametrize("run", [mapped, run_concurrently])
def test_ctrl_c_that_reaches_a_job_stops_it(run):
    finished = []

    def work(item):
        time.sleep(0.3)  # The main thread is then asleep.
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        pause(20)
        finished.append(item)

    with pytest.raises(KeyboardInterrupt):
        run(work, ["a"], 1)
    assert not finished
