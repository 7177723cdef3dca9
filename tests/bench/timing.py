"""The time and the peak memory of one process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: int
    output: str


def measure(command: Command) -> Cost:
    """A child's peak starts at its parent's, so a small process of this file starts the command."""
    done = subprocess.run([sys.executable, "-S", __file__, *command], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(*json.loads(done.stdout))


def main() -> None:
    start = time.monotonic()
    process = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    if status:
        sys.exit(output[:2000] or 1)
    print(json.dumps([seconds, usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10), output]))


if __name__ == "__main__":
    main()
