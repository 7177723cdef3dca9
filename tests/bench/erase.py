"""Times the erasure of one order from the benchmark's table, in turn with the load of that table."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from compare import HERE, SCHEMA, Bench, count
from timing import measure

ORDER = "l_orderkey=1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that make_data.py wrote")
    parser.add_argument("binary", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    binary = args.binary.resolve()
    bench = Bench(args.data.resolve(), binary, args.runs, "")
    loads, erasures = [], []
    for _ in range(args.runs):
        with tempfile.TemporaryDirectory() as scratch:
            lake = Path(scratch)
            measure(bench.command("ingestia", "orders", "orders.csv", lake))
            loads.append(measure(bench.command("ingestia", "load", "lineitem.csv", lake)).seconds)
            before = count(lake / SCHEMA / "lineitem", ORDER)
            flags = ["--table", "lineitem", "--match", ORDER, "--yes", "--lake", str(lake)]
            erasures.append(measure([binary, "erase", HERE / "dictionaries", *flags]).seconds)
            if before == 0 or count(lake / SCHEMA / "lineitem", ORDER) > 0:
                sys.exit("the order was not erased")
    load, erase = statistics.median(loads), statistics.median(erasures)
    print(f"load {load:.2f} s, erase {erase:.2f} s")
    if erase >= load:
        sys.exit("the erasure takes longer than the load")


if __name__ == "__main__":
    main()
