"""The benchmark's jobs as one would write them with Polars and delta-rs: peer_polars.py STEP FILE SCHEMA."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from lineitem import KEY, MODES, MONEY, PARTITION, TYPES

KINDS = {
    "BIGINT": pl.Int64(),
    "INT": pl.Int32(),
    MONEY: pl.Decimal(15, 2),
    "VARCHAR": pl.String(),
    "DATE": pl.Date(),
}


def scan(file: str) -> pl.LazyFrame:
    """A bad cell reads as null, so its text is lost."""
    schema = {name: KINDS[kind] for name, kind in TYPES.items()}
    if file.startswith("postgres"):
        rows = pl.read_database_uri("SELECT * FROM lineitem", file, engine="connectorx")
        return rows.lazy().cast(schema, strict=False)
    return pl.scan_csv(file, schema=schema, ignore_errors=True)


def checked(file: str, schema: Path) -> pl.DataFrame:
    """The typed rows, with control columns and an `ok` column."""
    known = pl.scan_delta(str(schema / "orders")).select("o_orderkey").collect().to_series()
    rows = scan(file).with_columns(
        pl.col("l_shipdate").dt.strftime("%Y-%m").alias(PARTITION),
        ok=pl.all_horizontal(pl.col(name).is_not_null() for name in TYPES)
        & pl.col("l_discount").is_between(0, 0.1)
        & (pl.col("l_quantity") > 0)
        & pl.col("l_shipmode").is_in(MODES)
        & pl.col("l_returnflag").str.contains("^[ANR]$")
        & (pl.col("l_receiptdate") >= pl.col("l_shipdate"))
        & pl.col("l_orderkey").is_in(known.implode())
        & pl.struct(KEY).is_first_distinct(),
        _batch_id=pl.lit("0" * 32),
        _ingestion_id=pl.lit("0" * 36),
        _ingestion_dt=pl.lit(datetime.now(UTC)),
        _source_file=pl.lit(Path(file).name),
    )
    return rows.collect(engine="streaming")


def orders(file: str, schema: Path) -> None:
    pl.read_csv(file, try_parse_dates=True).write_delta(schema / "orders")


def load(file: str, schema: Path) -> None:
    rows = checked(file, schema)
    rows.remove(ok=True).drop("ok").write_delta(schema / "lineitem_quarantine")
    rows = rows.filter(ok=True).drop("ok").sort(PARTITION)
    rows.write_delta(schema / "lineitem", delta_write_options={"partition_by": [PARTITION]})


def merge(file: str, schema: Path) -> None:
    """Upserts on the key alone, since a row's month may change."""
    rows = checked(file, schema).filter(ok=True).drop("ok")
    on = " AND ".join(f"t.{name} = s.{name}" for name in KEY)
    table = DeltaTable(schema / "lineitem")
    merger = table.merge(rows, on, source_alias="s", target_alias="t", streamed_exec=False)
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def unchecked(file: str, schema: Path) -> None:
    """CSV to partitioned Parquet, with no rule, key, control column or Delta log."""
    rows = scan(file).with_columns(pl.col("l_shipdate").dt.truncate("1mo").alias(PARTITION))
    rows.sink_parquet(pl.PartitionBy(schema / "lineitem", key=PARTITION), compression="snappy", mkdir=True)


if __name__ == "__main__":
    steps = {"orders": orders, "load": load, "merge": merge, "unchecked": unchecked}
    steps[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
