"""Checks that time and memory grow no faster than the work. Exits 1 if a bound is missed."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import workloads
from cluster import cluster
from timing import Cost, measure

DICTIONARIES = Path(__file__).resolve().parent / "dictionaries"
LINEITEM = DICTIONARIES / "lineitem.yaml"
GIGABYTE = 10**9 // 2**20
LIMITED = ("--memory-limit", "1GB")


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    bound: float
    detail: str
    is_floor: bool = False

    @property
    def holds(self) -> bool:
        return self.value >= self.bound if self.is_floor else self.value <= self.bound


def ratio(what: str, more: Cost, less: Cost, bound: float, is_floor: bool = False) -> Figure:
    detail = f"{more.seconds:.3g} s against {less.seconds:.3g} s"
    return Figure(what, round(more.seconds / less.seconds, 2), bound, detail, is_floor)


def peak(what: str, cost: Cost, bound: int) -> Figure:
    return Figure(f"{what}: peak MB", cost.peak_mb, bound, f"{cost.seconds:.3g} s")


def expect(cost: Cost, **counts: int) -> Cost:
    rows = json.loads(cost.output)["tables"][0]["rows"]
    if any(rows[fate] != count for fate, count in counts.items()):
        sys.exit(f"wrong counts: {rows}, not {counts}")
    return cost


@dataclass(frozen=True)
class Bench:
    binary: Path
    small: Path
    large: Path | None
    runs: int
    scratch: Path

    @property
    def lake(self) -> Path:
        return self.scratch / "lake"

    def run(self, *words: str | Path) -> Cost:
        os.sync()
        return measure([self.binary, *words, "--lake", self.lake, "--format", "json"])

    def in_turns(self, *steps: Callable[[], Cost], runs: int | None = None) -> list[Cost]:
        """The median run of each step. They take turns, so that a slow spell falls on them all."""
        costs = [[step() for step in steps] for _ in range(runs or self.runs)]
        return [
            Cost(statistics.median(c.seconds for c in of), max(c.peak_mb for c in of), of[0].output)
            for of in zip(*costs, strict=True)
        ]

    def orders(self, data: Path) -> None:
        shutil.rmtree(self.lake, ignore_errors=True)
        self.run("apply", DICTIONARIES / "orders.yaml", "--source", data / "orders.csv")

    def load(self, data: Path, *flags: str, source: Path | None = None, dictionary: Path = LINEITEM) -> Cost:
        self.orders(data)
        cost = self.run("apply", dictionary, "--source", source or data / "lineitem.csv", *flags)
        return expect(cost, inserted=counts(data, "load")["written"])

    def variant(self, old: str, new: str) -> Path:
        """The lineitem dictionary with one change."""
        text = LINEITEM.read_text()
        if old not in text:
            sys.exit(f"{LINEITEM} lacks {old}")
        path = self.scratch / "lineitem.yaml"
        path.write_text(text.replace(old, new))
        return path


def counts(data: Path, job: str) -> dict[str, int]:
    found: dict[str, int] = json.loads((data / "expected.json").read_text())[job]
    return found


def scale(bench: Bench) -> Iterator[Figure]:
    def both(data: Path) -> tuple[Cost, Cost]:
        load = bench.load(data, *LIMITED)
        merge = bench.run("apply", LINEITEM, "--source", data / "scattered.csv", *LIMITED)
        return load, expect(merge, **counts(data, "scattered"))

    if not bench.large:
        sys.exit("the job `scale` needs --large")
    before, large, after = both(bench.small), both(bench.large), both(bench.small)
    for at, name in enumerate(["load", "scattered merge"]):
        small = Cost((before[at].seconds + after[at].seconds) / 2, 0, "")
        yield ratio(f"Scale 10 over scale 1, {name}", large[at], small, 12)
        yield peak(f"Scale 10 under 1GB, {name}", large[at], GIGABYTE * 3 // 2)


def spills(bench: Bench) -> Iterator[Figure]:
    """A quarter of a gigabyte is to scale 1 what 2.5 GB is to scale 10."""
    data, flags, bound = bench.small, ("--memory-limit", "256MB"), (256 * 5 // 4 + 100) * GIGABYTE // 1000
    shuffled = workloads.shuffled(data / "lineitem.csv", bench.scratch / "shuffled.csv")
    yield peak("Under 256MB, keys in no order", bench.load(data, *flags, source=shuffled), bound)
    again = bench.run("apply", LINEITEM, "--source", data / "lineitem.csv", *flags)
    yield peak("Under 256MB, a merge of every row", expect(again, read=counts(data, "load")["read"]), bound)
    wider = bench.variant("l_linenumber: {data_type: int", "l_linenumber: {data_type: bigint")
    migration = bench.run("apply", wider, "--source", data / "lineitem.csv", "--migrate", *flags)
    yield peak("Under 256MB, a migration of the key", expect(migration, inserted=0), bound)
    clustered = bench.variant(
        "key: {data_type: bigint, nullable: false", "key: {data_type: bigint, z_order: true"
    )
    yield peak("Under 256MB, z-order", bench.load(data, *flags, dictionary=clustered), bound)


def threads(bench: Bench) -> Iterator[Figure]:
    one, two = bench.in_turns(
        lambda: bench.load(bench.small, "--threads", "1"), lambda: bench.load(bench.small, "--threads", "2")
    )
    yield ratio("One thread over two", one, two, 1.7, is_floor=True)


def files(bench: Bench) -> Iterator[Figure]:
    folder = workloads.split(bench.small / "lineitem.csv", bench.scratch / "parts", 10_000)
    # In a merge, a later file's row would replace the first of its key.
    appends = bench.variant("write_mode: merge", "write_mode: append")
    whole, parts = bench.in_turns(
        lambda: bench.load(bench.small, dictionary=appends),
        lambda: bench.load(bench.small, source=folder, dictionary=appends),
    )
    yield ratio("10,000 files over one, append", parts, whole, 2)
    made = len(list((bench.lake / "main/tpch/lineitem").glob("_partition_*/*.parquet")))
    yield Figure("10,000 files: data files made", made, 200, "in 84 partitions")
    whole, parts = bench.in_turns(
        lambda: bench.load(bench.small), lambda: bench.load(bench.small, source=folder)
    )
    yield ratio("10,000 files over one, merge", parts, whole, 2)


def extremes(bench: Bench) -> Iterator[Figure]:
    bench.orders(bench.small)
    failing = bench.variant("l_quantity > 0", "l_quantity < 0")
    cost = bench.run("apply", failing, "--source", bench.small / "lineitem.csv", *LIMITED)
    yield peak(
        "Under 1GB, every row fails", expect(cost, quarantined=counts(bench.small, "load")["read"]), GIGABYTE
    )
    cost = bench.run("apply", workloads.wide(bench.scratch / "wide", 1000, 100_000), *LIMITED)
    yield peak("Under 1GB, 1,000 columns", expect(cost, inserted=100_000), GIGABYTE)
    scattered = bench.variant(", partition: month", "")
    scattered.write_text(scattered.read_text().replace("l_suppkey: {", "l_suppkey: {partition: true, "))
    yield peak(
        "Under 1GB, 10,000 partitions", bench.load(bench.small, *LIMITED, dictionary=scattered), GIGABYTE
    )


def idle(bench: Bench) -> Iterator[Figure]:
    """Run 2,000 is as far from a checkpoint as can be, and run 2,001 writes one."""
    dictionary, after = workloads.daily(bench.scratch / "daily"), {}
    for run in range(1, 2002):
        (dictionary.parent / f"in/{run:05}.csv").write_text(f"id,note\n{run},run {run}\n")
        subprocess.run([bench.binary, "apply", dictionary, "--lake", bench.lake, "-q"], check=True)
        if run in (10, 2000, 2001):
            (after[run],) = bench.in_turns(lambda: expect(bench.run("apply", dictionary), read=0), runs=21)
    for run in (2000, 2001):
        yield ratio(f"Nothing to do, after {run:,} runs over 10", after[run], after[10], 3)


def validate(bench: Bench) -> Iterator[Figure]:
    few, many = (workloads.linked(bench.scratch / str(count), count) for count in (100, 1000))
    less, more = bench.in_turns(lambda: bench.run("validate", few), lambda: bench.run("validate", many))
    yield ratio("Validate 1,000 dictionaries over 100", more, less, 12)


def spread(bench: Bench) -> Iterator[Figure]:
    with cluster(bench.binary, 1) as alone, cluster(bench.binary, 2) as pair:
        local, one, whole, two = bench.in_turns(
            lambda: bench.load(bench.small, "--threads", "2"),
            lambda: bench.load(bench.small, *alone.flags, "--tasks", "2"),
            lambda: bench.load(bench.small, *alone.flags),
            lambda: bench.load(bench.small, *pair.flags),
        )
    yield ratio(
        "Two one-thread executors' speed over one's, on the same two tasks", one, two, 1.5, is_floor=True
    )
    # Left to itself, a lone executor takes so small a load as one task, which reads the source only once.
    yield ratio("The same, over one's with a single task", whole, two, 1.3, is_floor=True)
    yield ratio("Their time over that of two local threads", two, local, 2.5)


def driver(bench: Bench) -> Iterator[Figure]:
    if not bench.large:
        sys.exit("the job `driver` needs --large")
    with cluster(bench.binary, 2, *LIMITED) as pair:

        def both(data: Path) -> tuple[Cost, Cost]:
            load = bench.load(data, *pair.flags)
            merge = bench.run("apply", LINEITEM, "--source", data / "scattered.csv", *pair.flags)
            return load, expect(merge, **counts(data, "scattered"))

        for name, small, large in zip(["load", "merge"], both(bench.small), both(bench.large), strict=True):
            detail = f"{large.peak_mb} MB against {small.peak_mb}, in {large.seconds:.3g} s against {small.seconds:.3g}"
            growth = round(large.peak_mb / small.peak_mb, 2)
            yield Figure(f"The driver's peak at scale 10 over scale 1, {name}", growth, 1.2, detail)
        yield Figure("An executor under 1GB: peak MB", pair.peak_mb(), GIGABYTE * 3 // 2, "")


JOBS = {
    job.__name__: job for job in (scale, spills, threads, files, extremes, idle, validate, spread, driver)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that make_data.py wrote at scale 1")
    parser.add_argument("binary", type=Path)
    parser.add_argument("--large", type=Path, help="the same at scale 10")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    print("| Measure | Figure | Bound | |\n|---|---:|---:|---|")
    missed = 0
    for job in args.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            large = args.large and args.large.resolve()
            for figure in JOBS[job](
                Bench(args.binary.resolve(), args.data.resolve(), large, args.runs, Path(scratch))
            ):
                bound = f"{'≥' if figure.is_floor else '≤'} {figure.bound:,}"
                detail = figure.detail if figure.holds else f"MISSED; {figure.detail}"
                print(f"| {figure.what} | {figure.value:,} | {bound} | {detail} |", flush=True)
                missed += not figure.holds
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
