"""Time a call, or a process and the memory that it takes."""

import contextlib
import math
import os
import platform
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.metadata import PackageNotFoundError, version

import psutil

GB = 2**30
POLL_SECONDS = 0.02
MEMORY_LIMIT_GB = 0.85 * psutil.virtual_memory().total / GB
LIBRARIES = (
    "peerage",
    "torch",
    "scikit-surprise",
    "lenskit",
    "cornac",
    "myfm",
    "implicit",
    "skrecsys",
)


def seconds(job: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def watch(
    command: Sequence[object], limit_gb: float = MEMORY_LIMIT_GB, limit_seconds: float = math.inf
) -> dict:
    """`seconds` and `peak_gb`, children included; or `failure`."""
    with tempfile.TemporaryFile() as output:
        started, peak, late = time.perf_counter(), 0.0, False
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family) / GB)
                late = time.perf_counter() - started > limit_seconds
                if peak > limit_gb or late:
                    for member in family:
                        member.kill()
            # Looking takes processor time from the job, so a long job is looked at less often.
            time.sleep(POLL_SECONDS if time.perf_counter() - started < 1 else 5 * POLL_SECONDS)
        if process.returncode == 0:
            return {"seconds": time.perf_counter() - started, "peak_gb": peak}
        if late:
            return {"failure": f"stopped after {limit_seconds:.0f} s"}
        output.seek(0)
        last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    starved = "MemoryError" in last_line or "bad_alloc" in last_line
    if peak > limit_gb or starved or process.returncode == -getattr(signal, "SIGKILL", 9):
        return {"failure": f"out of memory (limit {limit_gb:.3g} GB)"}
    return {"failure": f"failed: {last_line[:80]}"}


def describe_machine() -> dict:
    machine = {"platform": platform.machine(), "cores": os.cpu_count()}
    for library in LIBRARIES:
        with contextlib.suppress(PackageNotFoundError):
            machine[library] = version(library)
    return machine
