"""Writes the benchmark's input: TPC-H orders, a dirty lineitem in three formats, and two files of changes.

expected.json holds the counts that a correct run gives.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from lineitem import TYPES

# One row in 5,000 gets each kind of dirt: 0 a bad number, 1 out of range, 2 not in the list,
# 3 no such order, and 4 its key is sent again at the file's end.
KIND = "(l_orderkey::BIGINT * 7919 + l_linenumber::BIGINT * 104729) % 5000"
DIRTY = """
    SELECT * EXCLUDE (kind) REPLACE (
        if(kind = 0, 'n/a', l_quantity) AS l_quantity,
        if(kind = 1, '0.55', l_discount) AS l_discount,
        if(kind = 2, 'DRONE', l_shipmode) AS l_shipmode,
        if(kind = 3, '-' || l_orderkey, l_orderkey) AS l_orderkey) FROM item
    UNION ALL
    SELECT * EXCLUDE (kind) REPLACE ('sent twice' AS l_comment) FROM few WHERE kind = 4"""
CHANGES = {
    "recent": "kind >= 5 AND l_shipdate >= '1998-09-15'",
    "scattered": "kind BETWEEN 100 AND 149",
}


def count(db: duckdb.DuckDBPyConnection, sql: str) -> int:
    return int(db.execute(sql).fetchall()[0][0])


def write_load(db: duckdb.DuckDBPyConnection, folder: Path) -> dict[str, int]:
    read = count(db, f"COPY ({DIRTY}) TO '{folder}/lineitem.csv' (HEADER)")
    quarantined = count(db, "SELECT count(*) FROM few WHERE kind < 5")
    return {"read": read, "written": read - quarantined, "quarantined": quarantined}


def write_other_formats(db: duckdb.DuckDBPyConnection, folder: Path) -> None:
    text = f"read_csv('{folder}/lineitem.csv', all_varchar = true)"
    # The bad quantities must survive: Parquet holds that column as text, and JSON only those values.
    quantities = {
        "parquet": "l_quantity",
        "jsonl": "if(l_quantity = 'n/a', to_json(l_quantity), l_quantity::JSON)",
    }
    for ending, quantity in quantities.items():
        casts = {name: f"{name}::{kind}" for name, kind in TYPES.items()} | {"l_quantity": quantity}
        columns = ", ".join(f"{cast} AS {name}" for name, cast in casts.items())
        db.execute(f"COPY (SELECT {columns} FROM {text}) TO '{folder}/lineitem.{ending}'")


def write_changes(db: duckdb.DuckDBPyConnection, file: Path, chosen: str) -> dict[str, int]:
    """Even kinds change a stored row, and odd kinds add a line to a stored order."""
    changed = f"""
        SELECT * EXCLUDE (kind) REPLACE ('changed' AS l_comment,
            (l_linenumber::INT + 10 * (kind % 2))::VARCHAR AS l_linenumber)
        FROM few WHERE {chosen}"""
    read = count(db, f"COPY ({changed}) TO '{file}' (HEADER)")
    inserted = count(db, f"SELECT count(*) FROM few WHERE {chosen} AND kind % 2 = 1")
    return {"read": read, "inserted": inserted, "updated": read - inserted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scale", nargs="?", default="1", help="the TPC-H scale; 1 has six million rows")
    parser.add_argument("--csv-only", action="store_true", help="leave out JSON Lines and Parquet")
    args = parser.parse_args()
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as clean:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "csv", "-s", args.scale, "-T", "lineitem,orders", "-o", clean], check=True)
        Path(clean, "orders.csv").replace(folder / "orders.csv")
        db = duckdb.connect(config={"autoinstall_known_extensions": False})
        text = f"read_csv('{clean}/lineitem.csv', all_varchar = true)"
        db.execute(f"CREATE VIEW item AS SELECT *, {KIND} AS kind FROM {text}")
        db.execute(f"CREATE TABLE few AS FROM item WHERE kind < 5 OR {' OR '.join(CHANGES.values())}")
        expected = {"load": write_load(db, folder)}
        for name, chosen in CHANGES.items():
            expected[name] = write_changes(db, folder / f"{name}.csv", chosen)
        if not args.csv_only:
            write_other_formats(db, folder)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))
    print(json.dumps(expected))


if __name__ == "__main__":
    main()
