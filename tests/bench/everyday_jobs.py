"""The jobs of everyday.py: each has its input, its dictionaries, and the same work written by hand."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import xlsxwriter
from deltalake import DeltaTable, write_deltalake

Body = dict[str, Any]
Maker = Callable[[duckdb.DuckDBPyConnection, Path, float], None]
Peer = Callable[[Path, Path], None]
TOTALS = "SELECT count(*) n, CAST(sum(amount) AS VARCHAR) a, sum(user_id) u, sum(length(note)) l FROM t"


@dataclass
class Job:
    files: dict[str, Maker]
    dictionaries: dict[str, Body]
    command: str
    peers: dict[str, Peer]
    before: list[str] = field(default_factory=list)
    peer_before: Peer | None = None
    proof: str = TOTALS
    proof_table: str = "t"


# Web events: a random text key, a time, and text of low and high variety. {n} is two million at scale 1.
EVENTS = """SELECT i, md5(i::VARCHAR)::UUID::VARCHAR AS id, (hash(i, 1) % 200000)::BIGINT AS user_id,
    TIMESTAMP '2024-01-01' + to_seconds(i * 15) AS seen,
    ' User.' || hash(i, 2) % 900000 || '@Example.org' AS email,
    ['DE', 'FR', 'US', 'JP', 'BR', 'IN'][(1 + hash(i, 3) % 6)::INT] AS country,
    ((hash(i, 4) % 100000)::BIGINT * 0.01)::DECIMAL(12, 2) AS amount, hash(i, 5) % 1000000007 / 1000000007 AS score,
    'order ' || hash(i, 6) % 100000 || ' of item ' || hash(i, 7) % 5000 || ', paid' AS note
    FROM range({n}) r(i)"""
CHANGED = "REPLACE ('changed' AS note, seen + INTERVAL 1 HOUR AS seen)"
TYPES = {
    "id": "string",
    "user_id": "bigint",
    "seen": "timestamp",
    "email": "string",
    "country": "string",
    "amount": "decimal(12,2)",
    "score": "double",
    "note": "string",
}
POLARS = {
    "id": pl.String,
    "user_id": pl.Int64,
    "seen": pl.Datetime("us"),
    "email": pl.String,
    "country": pl.String,
    "amount": pl.Decimal(12, 2),
    "score": pl.Float64,
    "note": pl.String,
}
RULES = {"paid": {"type": "expression", "expr": "amount >= 0", "severity": "QUARANTINE"}}


def copy(query: str, options: str = "", rows: int = 2_000_000) -> Maker:
    def make(db: duckdb.DuckDBPyConnection, file: Path, scale: float) -> None:
        db.execute(f"COPY (WITH e AS ({EVENTS.format(n=int(rows * scale))}) {query}) TO '{file}' {options}")

    return make


def frame(db: duckdb.DuckDBPyConnection, rows: float) -> pl.DataFrame:
    return db.sql(f"SELECT * EXCLUDE (i) FROM ({EVENTS.format(n=int(rows))})").pl()


def workbook(db: duckdb.DuckDBPyConnection, file: Path, scale: float) -> None:
    with xlsxwriter.Workbook(file) as book:
        frame(db, 200_000 * scale).write_excel(book)


def database(db: duckdb.DuckDBPyConnection, file: Path, scale: float) -> None:
    rows = frame(db, 1_000_000 * scale).cast({"seen": pl.String, "amount": pl.String})
    with sqlite3.connect(file) as out:
        out.execute(
            "CREATE TABLE e (id TEXT, user_id INT, seen TEXT, email TEXT, country TEXT, amount TEXT, score REAL, note TEXT)"
        )
        out.executemany("INSERT INTO e VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows.iter_rows())


def table(mode: str, columns: Body | None = None, source: Body | None = None, **more: object) -> Body:
    """The events' dictionary, with these columns changed or added."""
    typed = {name: {"data_type": kind} for name, kind in TYPES.items()}
    for name, keys in (columns or {}).items():
        typed[name] = typed.get(name, {}) | keys
    body = {"table": {"schema": "b", "write_mode": mode, **more}, "columns": typed, "quality_rules": RULES}
    return body | ({"source": source} if source else {})


def load(file: str, name: str = "t") -> str:
    return f"apply d/{name}.json --source DATA/{file}"


def duck(query: str, name: str = "t", **options: Any) -> Peer:
    """A DuckDB query streamed into delta-rs. `{delta}` is the files of the table `raw`."""

    def run(data: Path, lake: Path) -> None:
        db = duckdb.connect(config={"autoinstall_known_extensions": False})
        files = DeltaTable(lake / "raw").file_uris() if "{delta}" in query else ""
        text = query.replace("DATA/", f"{data}/").replace("{delta}", f"read_parquet({files})")
        write_deltalake(lake / name, db.sql(text).arrow(), **options)

    return run


def polar(read: Callable[[Path], pl.LazyFrame], name: str = "t") -> Peer:
    return lambda data, lake: read(data).filter(pl.col("amount") >= 0).sink_delta(lake / name)


def csv(file: str) -> str:
    return f"read_csv('DATA/{file}', header = true, columns = {TYPES})"


def scan(file: str) -> Callable[[Path], pl.LazyFrame]:
    return lambda data: pl.scan_csv(data / file, schema=POLARS)


def upsert(file: str) -> Peer:
    def run(data: Path, lake: Path) -> None:
        merge = DeltaTable(lake / "t").merge(
            scan(file)(data).collect(), "t.id = s.id", "s", "t", streamed_exec=False
        )
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    return run


def snapshot(data: Path, lake: Path) -> None:
    """Polars finds the difference, and delta-rs merges only that."""
    new, old = scan("snapshot.csv")(data).collect(), pl.read_delta(str(lake / "t"))
    changed, gone = new.join(old, list(TYPES), "anti"), old.join(new, "id", "anti")
    rows = pl.concat([changed.with_columns(gone=False), gone.with_columns(gone=True)])
    columns = {name: f"s.{name}" for name in TYPES}
    DeltaTable(lake / "t").merge(rows, "t.id = s.id", "s", "t", streamed_exec=False).when_matched_delete(
        "s.gone"
    ).when_matched_update(columns).when_not_matched_insert(columns).execute()


def keyed_append(file: str) -> Peer:
    def run(data: Path, lake: Path) -> None:
        rows = scan(file)(data).collect()
        assert rows["id"].n_unique() == len(rows)
        if DeltaTable.is_deltatable(str(lake / "t")):
            assert (
                pl.scan_delta(str(lake / "t"))
                .select("id")
                .filter(pl.col("id").is_in(rows["id"].implode()))
                .collect()
                .is_empty()
            )
        rows.write_delta(lake / "t", mode="append")

    return run


def versions(data: Path, file: str) -> pl.DataFrame:
    return (
        scan(file)(data)
        .with_columns(_valid_from="seen", _valid_to=pl.lit(None, pl.Datetime("us")), _is_current=True)
        .collect()
    )


def history(data: Path, lake: Path) -> None:
    """The usual one-merge SCD2: each change closes its old row and inserts a new one."""
    rows = versions(data, "changes.csv")
    staged = pl.concat([rows.with_columns(closes="id"), rows.with_columns(closes=pl.lit(None, pl.String))])
    DeltaTable(lake / "t").merge(
        staged, "t.id = s.closes AND t._is_current", "s", "t", streamed_exec=False
    ).when_matched_update({"_valid_to": "s.seen", "_is_current": "false"}).when_not_matched_insert(
        {name: f"s.{name}" for name in rows.columns}, "s.closes IS NULL"
    ).execute()


def clustered(data: Path, lake: Path) -> None:
    polar(scan("events.csv"))(data, lake)
    DeltaTable(lake / "t").optimize.z_order(["user_id", "seen"])


def read_database(data: Path) -> pl.LazyFrame:
    rows = pl.read_database_uri("SELECT * FROM e", f"sqlite://{data}/events.db").lazy()
    return rows.with_columns(pl.col("seen").str.to_datetime(), pl.col("amount").cast(pl.Decimal(12, 2)))


def many_tables(data: Path, lake: Path) -> None:
    for name in TABLES:
        polar(scan("small.csv"), name)(data, lake)


def audit(data: Path, lake: Path) -> None:
    rows = f"read_parquet({DeltaTable(lake / 't').file_uris()})"
    assert duckdb.sql(
        f"SELECT count(*) - count(DISTINCT id), count_if(amount < 0) FROM {rows}"
    ).fetchall() == [(0, 0)]


ALL = "SELECT * EXCLUDE (i) FROM e"
CSV = {"events.csv": copy(ALL)}
CHANGES = {"changes.csv": copy(f"SELECT * EXCLUDE (i) {CHANGED} FROM e WHERE i % 100 = 7")}
KEY = {"id": {"key": True}}
TABLES = ["t", *(f"t{n}" for n in range(49))]
FIRST: Body = {"before": [load("events.csv")], "peer_before": polar(scan("events.csv"))}
RAW: Body = {"before": [load("events.csv", "raw")], "peer_before": polar(scan("events.csv"), "raw")}
NESTED = {"device": "STRUCT(os VARCHAR, width INT)", "tags": "VARCHAR[]"}
DAILY = """SELECT user_id, country, count(*) AS events, sum(amount) AS amount, max(note) AS note
    FROM {rows} GROUP BY user_id, country"""
SENSORS = [f"s{n}" for n in range(200)]

JOBS = {
    "csv": Job(
        CSV,
        {"t": table("append")},
        load("events.csv"),
        {"duckdb": duck(f"FROM {csv('events.csv')} WHERE amount >= 0"), "polars": polar(scan("events.csv"))},
    ),
    "gzip": Job(
        {"events.csv.gz": copy(ALL)},
        {"t": table("append")},
        load("events.csv.gz"),
        {
            "duckdb": duck(f"FROM {csv('events.csv.gz')} WHERE amount >= 0"),
            "polars": polar(scan("events.csv.gz")),
        },
    ),
    "json": Job(
        {
            "events.jsonl": copy(
                """SELECT * EXCLUDE (i), {'os': 'os' || i % 7, 'width': 300 + i % 1700} AS device,
                                 ['t' || i % 11, 't' || i % 301] AS tags FROM e""",
                rows=1_000_000,
            )
        },
        {
            "t": table(
                "append",
                {
                    "device": {"data_type": "struct<os:string,width:int>"},
                    "tags": {"data_type": "array<string>"},
                },
            )
        },
        load("events.jsonl"),
        {
            "duckdb": duck(
                f"FROM read_json('DATA/events.jsonl', columns = {TYPES | NESTED}) WHERE amount >= 0"
            )
        },
    ),
    "parquet": Job(
        {"events.parquet": copy(ALL)},
        {"t": table("append")},
        load("events.parquet"),
        {
            "duckdb": duck("FROM 'DATA/events.parquet' WHERE amount >= 0"),
            "polars": polar(lambda data: pl.scan_parquet(data / "events.parquet")),
        },
    ),
    "excel": Job(
        {"events.xlsx": workbook},
        {"t": table("append")},
        load("events.xlsx"),
        {
            "polars": polar(
                lambda data: (
                    pl.read_excel(data / "events.xlsx")
                    .lazy()
                    .with_columns(pl.col("amount").round(2).cast(pl.Decimal(12, 2)))
                )
            )
        },
    ),
    "sqlite": Job(
        {"events.db": database},
        {"t": table("overwrite", source={"database": "sqlite://DATA/events.db", "table": "e"})},
        "apply d/t.json",
        {"polars": polar(read_database)},
    ),
    "floats": Job(
        {
            "sensors.csv": copy(
                "SELECT i, "
                + ", ".join(f"round(hash(i, {n}) % 10000000 / 1000, 3) AS s{n}" for n in range(200))
                + " FROM e",
                rows=100_000,
            )
        },
        {
            "t": {
                "table": {"schema": "b", "write_mode": "append"},
                "columns": {"i": {"data_type": "bigint"}}
                | {name: {"data_type": "double"} for name in SENSORS},
            }
        },
        load("sensors.csv"),
        {"polars": lambda data, lake: pl.scan_csv(data / "sensors.csv").sink_delta(lake / "t")},
        proof="SELECT count(*) n, max(s0) a, min(s199) b FROM t",
    ),
    "transforms": Job(
        {
            "typed.csv": copy(
                "SELECT * EXCLUDE (i) REPLACE (strftime(seen, '%d/%m/%Y %H:%M:%S') AS seen) FROM e"
            )
        },
        {
            "t": table(
                "append",
                {
                    "seen": {"format": "dd/MM/yyyy HH:mm:ss"},
                    "email": {"transform_expr": "sha2(lower(trim(email)), 256)"},
                    "item": {
                        "data_type": "int",
                        "transform_expr": "CAST(regexp_extract(note, 'item ([0-9]+)', 1) AS int)",
                    },
                    "band": {
                        "data_type": "string",
                        "transform_expr": "CASE WHEN amount > 500 THEN concat(country, '-high') ELSE 'low' END",
                    },
                    "tax": {"data_type": "decimal(12,2)", "transform_expr": "round(amount * 0.19, 2)"},
                },
            )
        },
        load("typed.csv"),
        {
            "duckdb": duck(f"""SELECT * REPLACE (sha256(lower(trim(email))) AS email), regexp_extract(note, 'item ([0-9]+)', 1)::INT AS item,
            if(amount > 500, country || '-high', 'low') AS band, round(amount * 0.19, 2)::DECIMAL(12, 2) AS tax
            FROM read_csv('DATA/typed.csv', header = true, columns = {TYPES}, timestampformat = '%d/%m/%Y %H:%M:%S') WHERE amount >= 0""")
        },
        proof="SELECT count(*) n, max(email) e, sum(item) i, sum(length(band)) b, CAST(sum(tax) AS VARCHAR) x FROM t",
    ),
    "text-keys": Job(
        CSV, {"t": table("append", KEY)}, load("events.csv"), {"polars": keyed_append("events.csv")}
    ),
    "trickle": Job(
        CSV
        | {"new.csv": copy("SELECT * EXCLUDE (i) REPLACE (md5(id)::UUID::VARCHAR AS id) FROM e LIMIT 1000")},
        {"t": table("append", KEY)},
        load("new.csv"),
        {"polars": keyed_append("new.csv")},
        **FIRST,
    ),
    "upsert": Job(
        CSV | CHANGES,
        {"t": table("merge", KEY)},
        load("changes.csv"),
        {"delta-rs": upsert("changes.csv")},
        **FIRST,
    ),
    "vectors": Job(
        CSV | CHANGES,
        {"t": table("merge", KEY, table_properties={"delta.enableDeletionVectors": "true"})},
        load("changes.csv"),
        {"delta-rs": upsert("changes.csv")},
        **FIRST,
    ),
    "snapshot": Job(
        CSV
        | {
            "snapshot.csv": copy(
                f"{ALL} WHERE i % 100 > 1 UNION ALL SELECT * EXCLUDE (i) {CHANGED} FROM e WHERE i % 100 = 1"
            )
        },
        {"t": table("merge", KEY, delete_missing=True)},
        load("snapshot.csv"),
        {"delta-rs": snapshot},
        **FIRST,
    ),
    "scd2": Job(
        CSV | CHANGES,
        {"t": table("scd2", KEY | {"seen": {"delta_column": True}})},
        load("changes.csv"),
        {"delta-rs": history},
        [load("events.csv")],
        lambda data, lake: versions(data, "events.csv").write_delta(lake / "t"),
        f"{TOTALS} GROUP BY _is_current ORDER BY 1",
    ),
    "z-order": Job(
        CSV,
        {"t": table("append", {"user_id": {"z_order": True}, "seen": {"z_order": True}})},
        load("events.csv"),
        {"delta-rs": clustered},
    ),
    "layer": Job(
        CSV,
        {"raw": table("append"), "t": table("append", source={"table": "b.raw"})},
        "apply d/t.json",
        {"duckdb": duck("FROM {delta} WHERE amount >= 0")},
        **RAW,
    ),
    "query": Job(
        CSV,
        {
            "raw": table("append"),
            "t": {
                "table": {"schema": "b", "write_mode": "overwrite"},
                "source": {"query": DAILY.format(rows="b.raw")},
                "columns": {
                    name: {"data_type": kind}
                    for name, kind in {
                        "user_id": "bigint",
                        "country": "string",
                        "events": "bigint",
                        "amount": "decimal(38,2)",
                        "note": "string",
                    }.items()
                },
            },
        },
        "apply d/t.json",
        {"duckdb": duck(DAILY.format(rows="{delta}"))},
        **RAW,
    ),
    "check": Job(CSV, {"t": table("append", KEY)}, "check d/t.json", {"duckdb": audit}, **FIRST),
    "tables": Job(
        {"small.csv": copy(ALL, rows=5_000)},
        {name: table("append", source={"path": "DATA/small.csv"}) for name in TABLES},
        "apply d",
        {"polars": many_tables},
    ),
}
