"""Times 50 small tables on MinIO, with a delay added to each request, beside dlt: remote.py BINARY [--runs 3].

Sources and tables are in the bucket. Each runner loads them once, and then runs again with nothing new. The last line is
JSON.
"""

import argparse
import contextlib
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from deltalake import DeltaTable
from timing import Command, measure

TABLES = [f"t{number}" for number in range(50)]
ROWS = 1000
DELAY_SECONDS = 0.03
METHODS = (b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")


def load_with_dlt(bucket: str) -> None:
    """Prints its time, without that of the imports."""
    dlt = importlib.import_module("dlt")
    sources = importlib.import_module("dlt.sources.filesystem")
    start = time.monotonic()
    resources = []
    for name in TABLES:
        new = dlt.sources.incremental("modification_date")
        files = sources.filesystem(bucket_url=f"{bucket}/in/{name}", file_glob="*.csv", incremental=new)
        resources.append(
            (files.with_name(f"files_{name}") | sources.read_csv_duckdb(use_pyarrow=True)).with_name(name)
        )
    lake = dlt.destinations.filesystem(f"{bucket}/dlt")
    dlt.pipeline("bench", destination=lake, dataset_name="s", pipelines_dir="state").run(
        resources, table_format="delta"
    )
    print(time.monotonic() - start)


def write_project(bucket: Any) -> None:
    Path("d").mkdir()
    Path("ingestia.yaml").write_text(json.dumps({"lake": f"{bucket.url}/lake"}))
    for name in TABLES:
        bucket.put(f"in/{name}/1.csv", "k,v\n" + "".join(f"{k},row {k}\n" for k in range(ROWS)))
        table = {
            "table": {"schema": "s", "write_mode": "append"},
            "source": {"path": f"{bucket.url}/in/{name}/*.csv"},
            "columns": {"k": {"data_type": "bigint"}, "v": {"data_type": "string"}},
        }
        Path(f"d/{name}.json").write_text(json.dumps({"data_dictionary": {name: table}}))


def run_once(binary: Path, bucket: Any, tap: Any) -> dict[str, tuple[float, int]]:
    """The seconds and the requests of each runner, loading and idle."""
    write_project(bucket)
    env = bucket.env(tap.port)
    os.environ.update(env | {"AWS_EC2_METADATA_DISABLED": "true", "RUNTIME__DLTHUB_TELEMETRY": "false"})
    names = {"AWS_ENDPOINT_URL": "ENDPOINT_URL", "AWS_REGION": "REGION_NAME"}
    os.environ.update({f"CREDENTIALS__{names.get(name, name)}": value for name, value in env.items()})
    commands: dict[str, Command] = {
        "dlt": [sys.executable, Path(__file__).resolve(), "-", "--dlt", bucket.url],
        "ingestia": [binary, "apply", "d", "-q"],
    }
    results = {}
    for stage in ["loading", "idle"]:
        for who, command in commands.items():
            tap.sent.clear()
            cost = measure(command)
            seconds = float(cost.output.split()[-1]) if who == "dlt" else cost.seconds
            results[f"{stage} {who}"] = (seconds, sum(piece.startswith(METHODS) for piece in tap.sent))
    for folder in ["dlt/s", "lake/main/s"]:
        table = DeltaTable(f"{bucket.url}/{folder}/{TABLES[-1]}", storage_options=bucket.options())
        if table.to_pyarrow_dataset().count_rows() != ROWS:
            sys.exit(f"the tables in {folder} do not have {ROWS} rows")
    return results


def delayed(piece: bytes) -> bytes:
    time.sleep(DELAY_SECONDS if piece.startswith(METHODS) else 0)
    return piece


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary", type=lambda text: Path(text).resolve())
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--dlt", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.dlt:
        return load_with_dlt(args.dlt)

    sys.path.append(str(Path(__file__).resolve().parents[1] / "servers"))
    servers, wiretap = importlib.import_module("real_servers"), importlib.import_module("wiretap")
    runs = []
    with servers.s3() as server, wiretap.Tap(server.port, rewrite=delayed) as tap:
        for run in range(args.runs):
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                runs.append(run_once(args.binary, server.create(f"run{run}"), tap))
    medians = {
        name: {"s": round(statistics.median(run[name][0] for run in runs), 2), "requests": runs[0][name][1]}
        for name in runs[0]
    }
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
