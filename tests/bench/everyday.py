"""Times many everyday jobs beside their peers: everyday.py DATA BINARY [--jobs …] [--runs 3] [--scale 1].

Ingestia is timed as a whole process. A peer is timed from after its imports, and makes fewer checks.
Both tables must give the same answer to the job's `proof`. The last line is JSON.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from everyday_jobs import JOBS, Job
from timing import Command, measure


def make_files(job: Job, data: Path, scale: float) -> None:
    for name, make in job.files.items():
        if not (data / name).exists():
            draft = data / f"draft-{name}"
            make(duckdb.connect(config={"autoinstall_known_extensions": False}), draft, scale)
            draft.rename(data / name)


def proof(job: Job, lake: Path) -> list[dict[str, Any]]:
    table = DeltaTable(lake / "main/b" / job.proof_table)
    return list(pa.table(QueryBuilder().register("t", table).execute(job.proof).read_all()).to_pylist())


def run_job(name: str, job: Job, args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    lake = scratch / "lake"
    (scratch / "ingestia.yaml").write_text("{}")
    (scratch / "d").mkdir()
    for table, body in job.dictionaries.items():
        text = json.dumps({"data_dictionary": {table: body}}).replace("DATA/", f"{args.data}/")
        (scratch / "d" / f"{table}.json").write_text(text)

    def run(who: str, stage: str) -> tuple[float, int]:
        if who != "ingestia":
            call: Command = [
                sys.executable,
                Path(__file__).resolve(),
                args.data,
                "-",
                "--peer",
                name,
                who,
                stage,
            ]
            cost = measure(call)
            return float(cost.output), cost.peak_mb
        seconds, mb = 0.0, 0
        for line in job.before if stage == "before" else [job.command]:
            words = line.replace("DATA/", f"{args.data}/").split()
            cost = measure([args.binary, *words, "--lake", lake, "-q"])
            seconds, mb = cost.seconds, cost.peak_mb
        return seconds, mb

    runners = [*job.peers, "ingestia"]
    for who in runners:
        lake.mkdir()
        run(who, "before")
        lake.rename(scratch / f"before-{who}")
    seen: dict[str, list[tuple[float, int]]] = {who: [] for who in runners}
    answers = {}
    for _ in range(args.runs):
        for who in runners:
            shutil.copytree(scratch / f"before-{who}", lake)
            os.sync()
            seen[who].append(run(who, "timed"))
            answers[who] = proof(job, lake)
            shutil.rmtree(lake)
    if any(answer != answers["ingestia"] for answer in answers.values()):
        sys.exit(f"{name}: the tables differ: {answers}")
    result: dict[str, Any] = {
        who: {"s": round(statistics.median(s for s, _ in runs), 3), "mb": max(mb for _, mb in runs)}
        for who, runs in seen.items()
    }
    return result | {
        "speedup": round(min(result[who]["s"] for who in job.peers) / result["ingestia"]["s"], 2)
    }


def run_peer(job: Job, who: str, stage: str, data: Path) -> None:
    work = job.peer_before if stage == "before" else job.peers[who]
    start = time.monotonic()
    if work:
        work(data, Path("lake/main/b").resolve())
    print(time.monotonic() - start)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "data", type=lambda text: Path(text).resolve(), help="a folder for inputs, one per scale"
    )
    parser.add_argument("binary", type=lambda text: Path(text).resolve())
    parser.add_argument("--jobs", nargs="+")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        name, who, stage = args.peer
        return run_peer(JOBS[name], who, stage, args.data)

    args.data.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in args.jobs or JOBS:
        make_files(JOBS[name], args.data, args.scale)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            results[name] = run_job(name, JOBS[name], args, Path(scratch))
        print(name, json.dumps(results[name]), file=sys.stderr)
    ratios = [result["speedup"] for result in results.values()]
    print(
        json.dumps(
            {"jobs": results, "mean": round(statistics.geometric_mean(ratios), 2), "worst": min(ratios)}
        )
    )


if __name__ == "__main__":
    main()
