"""Times a command and finds its peak heap, for the benchmark and the trials. Memory is read from Linux's /proc."""

import os
import platform
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | int | float | Path]


@dataclass
class Run:
    status: int
    seconds: float
    cpu_seconds: float
    out: str
    err: str
    heap: int  # 0 unless watched


def anonymous_bytes(pid: int) -> int:
    """What a process and its children hold in memory, less mapped files, which the system can drop at will."""
    try:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if found else []
    except OSError:
        return 0
    return (int(found[1]) * 1024 if found else 0) + sum(anonymous_bytes(int(child)) for child in children)


def cpu_seconds(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def limit_data(most: int | None) -> None:
    if most:
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def run(command: Command, watch: bool = False, data_limit: int | None = None, timeout: float = 3600) -> Run:
    """With `watch`, samples the heap every 2 ms, which costs time, and kills the command after `timeout`."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started, cpu_before, heap = time.perf_counter(), cpu_seconds(resource.RUSAGE_CHILDREN), 0
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            preexec_fn=(lambda: limit_data(data_limit)) if data_limit else None,
        )
        while watch and process.poll() is None:
            heap = max(heap, anonymous_bytes(process.pid))
            if time.perf_counter() - started > timeout:
                process.kill()
            time.sleep(0.002)
        status, seconds = process.wait(), time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        printed, complaints = (file.read().decode(errors="replace") for file in (out, err))
        return Run(status, seconds, cpu_seconds(resource.RUSAGE_CHILDREN) - cpu_before, printed, complaints, heap)


def peak_heap(command: Command) -> int:
    """Sampling misses the peak of a short run, so glibc's count of malloc's is taken where that is larger."""
    done = run(["env", "LD_PRELOAD=libmemusage.so", *command], watch=True)
    return max([done.heap, *map(int, re.findall(r"heap peak: (\d+)", done.err))])


def time_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds * 1000:.1f} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.1f} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"


def machine_text() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores, {size_text(memory)} of memory, Linux"


def markdown_row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"


def markdown_head(*titles: str) -> str:
    return markdown_row(*titles) + "\n" + "|---" * len(titles) + "|"
