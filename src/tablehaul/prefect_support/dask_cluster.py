"""A load's jobs on a Dask cluster, each as a Prefect task."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import distributed
from prefect import Task
from prefect.context import TaskRunContext
from prefect_dask import DaskTaskRunner

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.messages import counted
from tablehaul.plan.batches import Batch
from tablehaul.runtime.parallel import check_interrupted, pause, prefetch
from tablehaul.runtime.settings import settings
from tablehaul.store.copying import Job, JobResult

log = logging.getLogger(__name__)

JobTask: TypeAlias = "Task[[Job], Outcome]"

_MAX_JOB_BYTES = 32_000_000
_JOBS_PER_THREAD = 4


class Outcome:
    """A job's batches, wrapped so that Prefect and Dask do not search them for futures."""

    def __init__(self, batches: list[Batch]) -> None:
        self.batches = batches


class Cluster:
    """The Executor that does jobs on Dask workers."""

    def __init__(
        self, runner: DaskTaskRunner, task: JobTask, size: int, workers: int | None, timeout: float
    ) -> None:
        """Size the jobs for a load of `size` bytes. `workers` is the most jobs to run at once."""
        self._runner = runner
        self._task = task
        self._timeout = timeout
        self._client = runner.client
        threads = self._wait_for_threads()
        # One job waits behind each thread, so that none is idle while results travel.
        self._max_in_flight = workers or 2 * threads
        self.job_bytes = min(_MAX_JOB_BYTES, size // (threads * _JOBS_PER_THREAD))
        log.info("Loading on a Dask cluster with %s", counted(threads, "thread"))

    def _wait_for_threads(self) -> int:
        """Return how many threads the workers have, after waiting up to the timeout for any."""
        deadline = time.monotonic() + self._timeout
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise TransientError(
                    "The Dask cluster has no workers.", "Start some, or raise TABLEHAUL_TIMEOUT."
                )
            pause(0.2)
        return int(threads)

    @contextmanager
    def run(self, jobs: Iterable[Job]) -> Iterator[Iterator[JobResult]]:
        """Yield an iterator over the jobs and their batches, and cancel unfinished jobs on exit."""
        unfinished: dict[Job, Any] = {}

        def submit(job: Job) -> Job:
            with _without_parameters():
                unfinished[job] = self._runner.submit(self._task, {"job": job}).wrapped_future
            return job

        def finish(job: Job) -> JobResult:
            batches = self._result(unfinished[job]).batches
            del unfinished[job]
            return job, batches

        try:
            yield map(
                finish, prefetch(map(submit, map(Job.portable, jobs)), self._max_in_flight - 1)
            )
        finally:
            with suppress(OSError):
                self._client.cancel(list(unfinished.values()))

    def _result(self, future: Any) -> Outcome:
        """Wait for a job's outcome, and fail if the job is lost or no workers are left.

        The scheduler gives a dead worker's job to another, and would wait for ever if it had none.
        """
        # Dask's own timeout would cancel a transfer, and can break the client's later ones.
        transfer = asyncio.run_coroutine_threadsafe(
            self._client.gather(future, asynchronous=True), self._client.loop.asyncio_loop
        )
        try:
            while not wait([transfer], 1).done:
                check_interrupted()
                self._wait_for_threads()
            outcome: Outcome = transfer.result().result()  # The job returns its Prefect state.
            return outcome
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            raise TransientError(
                f"The Dask cluster lost a job: {error}", "Check its scheduler and workers."
            ) from error
        finally:
            transfer.cancel()


def _without_parameters() -> TaskRunContext:
    """Return the running task's context without its parameters.

    Prefect sends that context along with each job, and those of `stage` hold a connection.
    """
    context = TaskRunContext.get()
    assert context
    return context.model_copy(update={"parameters": {}})


@contextmanager
def cluster_at(address: str, task: JobTask, size: int, workers: int | None) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`, and yield a Cluster to load `size` bytes."""
    timeout = settings().timeout
    with DaskTaskRunner(address=address, client_kwargs={"timeout": timeout}) as runner:
        try:
            cluster = Cluster(runner, task, size, workers, timeout)
        except (OSError, ValueError) as error:
            kind = TransientError if isinstance(error, OSError) else TablehaulError
            raise kind(
                f"Cannot reach the Dask scheduler: {error}.", "Check TABLEHAUL_DASK_SCHEDULER."
            ) from error
        yield cluster
