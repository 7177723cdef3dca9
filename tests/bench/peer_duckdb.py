"""The benchmark's load as one would write it with DuckDB and delta-rs: peer_duckdb.py FILE SCHEMA."""

import sys
from pathlib import Path

import duckdb
from deltalake import DeltaTable, write_deltalake
from lineitem import KEY, MODES, PARTITION, TYPES


def reader(file: Path) -> str:
    """The typed rows. A bad cell is NULL, except in CSV, where its line goes to `reject_errors`."""
    casts = ", ".join(f"TRY_CAST({name} AS {kind}) AS {name}" for name, kind in TYPES.items())
    return {
        ".csv": f"read_csv('{file}', columns = {TYPES}, header = true, store_rejects = true)",
        ".jsonl": f"read_ndjson('{file}', columns = {TYPES}, ignore_errors = true)",
        ".parquet": f"(SELECT {casts} FROM read_parquet('{file}'))",
    }[file.suffix]


def load(file: Path, schema: Path) -> None:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    present = " AND ".join(f"{name} IS NOT NULL" for name in TYPES)
    db.execute(f"""CREATE TABLE item AS SELECT *, coalesce({present}
            AND l_discount BETWEEN 0 AND 0.1 AND l_quantity > 0 AND l_shipmode IN {tuple(MODES)}
            AND regexp_matches(l_returnflag, '^[ANR]$') AND l_receiptdate >= l_shipdate, false) AS ok
        FROM {reader(file)}""")
    if file.suffix == ".csv":
        db.execute("INSERT INTO item (l_comment, ok) SELECT csv_line, false FROM reject_errors")
    orders = DeltaTable(schema / "orders").file_uris()
    db.execute(f"""UPDATE item SET ok = false
        WHERE l_orderkey NOT IN (SELECT o_orderkey FROM read_parquet({orders}))
           OR rowid IN (SELECT max(rowid) FROM item WHERE ok
                        GROUP BY {", ".join(KEY)} HAVING count(*) > 1)""")
    select = f"""SELECT * EXCLUDE (ok), repeat('0', 32) AS _batch_id, repeat('0', 36) AS _ingestion_id,
        now() AS _ingestion_dt, '{file.name}' AS _source_file,
        strftime(l_shipdate, '%Y-%m') AS {PARTITION} FROM item"""
    db.execute("SET TimeZone = 'UTC'")
    write_deltalake(schema / "lineitem_quarantine", db.sql(f"{select} WHERE NOT ok").arrow())
    write_deltalake(schema / "lineitem", db.sql(f"{select} WHERE ok").arrow(), partition_by=[PARTITION])


if __name__ == "__main__":
    load(Path(sys.argv[1]), Path(sys.argv[2]))
