"""Times Ingestia and its peers in turn on the same files, and checks the tables that each run leaves."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import postgres
from deltalake import DeltaTable, QueryBuilder
from timing import measure

HERE = Path(__file__).resolve().parent
SCHEMA = "main/tpch"
# In place of a file: the table `lineitem` of the database that --postgres names.
DATABASE = "postgres"


@dataclass(frozen=True)
class Job:
    file: str
    peers: tuple[str, ...]
    merges: bool = False
    others: tuple[str, ...] = ()


JOBS = {
    "load": Job("lineitem.csv", ("polars", "duckdb"), others=("unchecked",)),
    "load-jsonl": Job("lineitem.jsonl", ("duckdb",)),
    "load-parquet": Job("lineitem.parquet", ("duckdb",)),
    "load-postgres": Job(DATABASE, ("polars",)),
    "recent": Job("recent.csv", ("polars",), merges=True),
    "scattered": Job("scattered.csv", ("polars",), merges=True),
}


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_mb: int
    table_mb: int


@dataclass(frozen=True)
class Bench:
    data: Path
    binary: Path | None
    runs: int
    postgres: str

    def command(self, who: str, step: str, file: str, lake: Path) -> list[str | Path]:
        source = self.postgres if file == DATABASE else self.data / file
        if who == "ingestia" and self.binary and file == DATABASE:
            dictionary = postgres.dictionary(HERE / "dictionaries/lineitem.yaml", self.postgres, lake.parent)
            return [self.binary, "apply", dictionary, "--lake", lake, "-q"]
        if who == "ingestia" and self.binary:
            dictionary = HERE / "dictionaries" / ("orders.yaml" if step == "orders" else "lineitem.yaml")
            return [self.binary, "apply", dictionary, "--source", source, "--lake", lake, "-q"]
        if who == "duckdb" and step == "load":
            return [sys.executable, HERE / "peer_duckdb.py", source, lake / SCHEMA]
        step = "unchecked" if (who, step) == ("unchecked", "load") else step
        return [sys.executable, HERE / "peer_polars.py", step, source, lake / SCHEMA]

    def time(self, job: Job, scratch: Path) -> dict[str, Figures]:
        """The runners take turns, so that a slow spell of the machine falls on them all."""
        runners = [*job.peers, *job.others, *(["ingestia"] if self.binary else [])]
        lake = scratch / "lake"
        for who in runners:
            measure(self.command(who, "orders", "orders.csv", lake))
            if job.merges:
                measure(self.command(who, "load", "lineitem.csv", lake))
            lake.rename(scratch / who)
        seen: dict[str, list[Figures]] = {who: [] for who in runners}
        for _ in range(self.runs):
            for who in runners:
                shutil.copytree(scratch / who, lake)
                os.sync()
                cost = measure(self.command(who, "merge" if job.merges else "load", job.file, lake))
                if who not in job.others:
                    self.verify(who, job, lake / SCHEMA)
                seen[who].append(Figures(cost.seconds, cost.peak_mb, megabytes(lake / SCHEMA / "lineitem")))
                shutil.rmtree(lake)
        return {who: summarise(runs) for who, runs in seen.items()}

    def verify(self, who: str, job: Job, schema: Path) -> None:
        expected = json.loads((self.data / "expected.json").read_text())
        changes = expected[Path(job.file).stem] if job.merges else {"read": 0, "inserted": 0}
        right = {
            "rows": expected["load"]["written"] + changes["inserted"],
            "changed": changes["read"],
            "repeats": 0,
            "held": expected["load"]["quarantined"],
        }
        found = {
            "rows": count(schema / "lineitem", "true"),
            "changed": count(schema / "lineitem", "l_comment = 'changed'"),
            "repeats": count(schema / "lineitem", "l_comment = 'sent twice'"),
            "held": count(schema / "lineitem_quarantine", "true"),
        }
        if found != right:
            sys.exit(f"{who} is wrong on {job.file}: {found}, not {right}")


def count(table: Path, where: str) -> int:
    rows = QueryBuilder().register("t", DeltaTable(table)).execute(f"SELECT count(*) FROM t WHERE {where}")
    return int(rows.read_all().column(0)[0].as_py())


def megabytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) // 2**20


def summarise(runs: list[Figures]) -> Figures:
    seconds = round(statistics.median(run.seconds for run in runs), 3)
    return Figures(seconds, max(run.peak_mb for run in runs), runs[-1].table_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that make_data.py wrote")
    parser.add_argument("binary", type=Path, nargs="?", help="ingestia; without it, only the peers run")
    parser.add_argument("--jobs", nargs="+", choices=JOBS)
    parser.add_argument("--postgres", default="", help="the URL of a scratch database, for load-postgres")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    bench = Bench(args.data.resolve(), args.binary and args.binary.resolve(), args.runs, args.postgres)
    jobs = args.jobs or [name for name, job in JOBS.items() if args.postgres or job.file != DATABASE]
    if "load-postgres" in jobs:
        postgres.fill(
            args.postgres or sys.exit("load-postgres needs --postgres"), bench.data / "lineitem.csv"
        )

    print("| Job | Runner | Seconds | Peak MB | Table MB | Speed over the best peer |")
    print("|---|---|---:|---:|---:|---:|")
    results = {}
    for name in jobs:
        with tempfile.TemporaryDirectory() as scratch:
            figures = bench.time(JOBS[name], Path(scratch))
        best = min(figures[who].seconds for who in JOBS[name].peers)
        speedups = {who: round(best / of.seconds, 2) for who, of in figures.items()}
        for who, of in figures.items():
            cells = [name, who, f"{of.seconds:.2f}", f"{of.peak_mb:,}", f"{of.table_mb:,}", speedups[who]]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        results[name] = {who: asdict(of) | {"speedup": speedups[who]} for who, of in figures.items()}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
