"""Share the CPU with other programs, and stay within a container's quota.

PyTorch's OpenMP threads spin between two operations. That is up to twice as fast as sleeping on an
idle machine, and many times slower on a busy one, where a thread spins while its partner waits for
a core. GNU OpenMP reads its settings only once, but it all but stops spinning whenever it has more
threads than CPUs. So we keep spare, sleeping threads for as long as the machine is busy.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from math import ceil

import psutil
import torch

POLL_SECONDS = 0.2
# Other programs may take this many cores beyond the free ones before spinning stops to pay.
TOLERATED_CORES = 0.3
# PyTorch runs a smaller operation on one thread.
PARALLEL_ELEMENTS = 2**17


@cache
def share_cpu() -> None:
    """Takes effect once in a process, and leaves alone whatever the user has set."""
    _obey_quota()
    if sys.platform == "linux" and not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & set(os.environ):
        stopped = threading.Event()
        watcher = threading.Thread(target=_watch, args=[stopped], name="peerage-cpu", daemon=True)
        watcher.start()
        atexit.register(watcher.join)
        atexit.register(stopped.set)


def _obey_quota() -> None:
    usual = {psutil.cpu_count(), psutil.cpu_count(logical=False), len(_own_cpus())}
    if torch.get_num_threads() in usual and not {"OMP_NUM_THREADS", "MKL_NUM_THREADS"} & set(
        os.environ
    ):
        from joblib import cpu_count

        if (quota := cpu_count()) < torch.get_num_threads():
            torch.set_num_threads(quota)


def _own_cpus() -> list[int]:
    process = psutil.Process()
    return process.cpu_affinity() if hasattr(process, "cpu_affinity") else []


def _watch(stopped: threading.Event) -> None:
    is_busy = _load_meter()

    def wait_while(busy: bool) -> None:
        while not stopped.wait(POLL_SECONDS) and is_busy() == busy:
            pass

    while not stopped.is_set():
        with _spare_threads():
            wait_while(busy=True)
        wait_while(busy=False)


def _load_meter() -> Callable[[], bool]:
    """Gives a function that says whether our threads have lacked cores since its last call."""
    cpus = _own_cpus()

    def totals() -> tuple[float, float]:
        times = psutil.cpu_times(percpu=True)
        # A system that shows no idle time counts as busy.
        free = sum(
            times[cpu].idle + times[cpu].iowait + times[cpu].steal
            for cpu in cpus
            if cpu < len(times)
        )
        return time.monotonic(), free + time.process_time()

    last = totals()

    def is_busy() -> bool:
        nonlocal last
        before, last = last, totals()
        available = (last[1] - before[1]) / (last[0] - before[0])
        return available < torch.get_num_threads() - TOLERATED_CORES

    return is_busy


@contextmanager
def _spare_threads() -> Iterator[None]:
    """Each Python thread that runs a parallel operation gets a team, which ends when it does."""
    released, workers = threading.Event(), torch.get_num_threads() - 1

    def hold_a_team() -> None:
        torch.zeros(PARALLEL_ELEMENTS, device="cpu")
        released.wait()

    teams = ceil((len(_own_cpus()) - workers) / workers) if workers else 0
    holders = [threading.Thread(target=hold_a_team, daemon=True) for _ in range(teams)]
    with suppress(RuntimeError):  # No thread starts while Python is exiting.
        for holder in holders:
            holder.start()
    try:
        yield
    finally:
        released.set()
        for holder in filter(threading.Thread.is_alive, holders):
            holder.join()
