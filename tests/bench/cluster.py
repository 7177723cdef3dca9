"""A scheduler and one-thread executors on loopback."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cluster:
    flags: tuple[str, ...]
    """Those by which `apply` runs on it."""
    executors: list[subprocess.Popen[str]]

    def peak_mb(self) -> int:
        """The highest peak of any executor so far, as Linux tells it."""
        states = (Path(f"/proc/{executor.pid}/status").read_text() for executor in self.executors)
        return max(int(state.split("VmHWM:")[1].split()[0]) for state in states) // 2**10


@contextlib.contextmanager
def cluster(binary: Path, executors: int, *flags: str) -> Iterator[Cluster]:
    """`flags` are for the executors."""
    with contextlib.ExitStack() as stack:
        credentials = ("--credentials", f"{stack.enter_context(tempfile.TemporaryDirectory())}/cluster.pem")

        def start(*words: str) -> tuple[subprocess.Popen[str], str]:
            command = [str(binary), "cluster", *words, *credentials]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process, process.stderr.readline() if process.stderr else ""

        url = start("scheduler", "--listen", "127.0.0.1:0")[1].split()[-1]
        words = ("executor", "--scheduler", url, "--threads", "1", *flags)
        yield Cluster(("--cluster", url, *credentials), [start(*words)[0] for _ in range(executors)])
