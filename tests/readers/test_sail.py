"""Sail reads what we write. Its Delta reader shares no code with delta-rs or the Delta kernel."""

import datetime as dt
from decimal import Decimal

import pytest
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

KEY = ("int", {"key": True})


@pytest.fixture(scope="module")
def spark():
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start(background=True)
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
    session.conf.set("spark.sql.session.timeZone", "UTC")
    yield session
    session.stop()
    server.stop()


def read(spark, table, *columns, where="true", **options):
    rows = spark.read.format("delta").options(**options).load(str(table)).where(where).selectExpr(*columns)
    return sorted(tuple(row.values()) for row in rows.toArrow().to_pylist())


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("string", '"ñ 日本"', "ñ 日本"),
        ("tinyint", "-128", -128),
        ("bigint", "9223372036854775807", 2**63 - 1),
        ("double", "-1.5e300", -1.5e300),
        ("decimal(38,10)", f"{'9' * 28}.{'1' * 10}", Decimal(f"{'9' * 28}.{'1' * 10}")),
        ("date", '"0001-01-01"', dt.date(1, 1, 1)),
        ("timestamp", '"2024-03-09T14:30:00.000001+01:00"', dt.datetime(2024, 3, 9, 13, 30, 0, 1, dt.UTC)),
        ("timestamp_ntz", '"9999-12-31 23:59:59"', dt.datetime.fromisoformat("9999-12-31 23:59:59")),
        ("array<int>", "[1, null]", [1, None]),
        ("map<string,int>", '{"a": 1}', [("a", 1)]),
        ("struct<x:int,tags:array<string>>", '{"x": 3, "tags": ["t"]}', {"x": 3, "tags": ["t"]}),
    ],
)
def test_each_type(spark, project, kind, text, value):
    project.define({"n": "int", "v": kind})
    project.load(f'{{"n": 1, "v": {text}}}\n{{"n": 2, "v": null}}\n', ending="jsonl")
    assert read(spark, project.table, "n", "v") == [(1, value), (2, None)]


def test_a_partitioned_table_through_merges_a_checkpoint_and_upkeep(spark, project):
    columns = {"k": KEY, "año": ("string", {"partition": True}), "n": "int"}
    project.define(columns, "merge", delete_when="n < 0", on_invalid_row="QUARANTINE")
    for n in range(1, 12):
        project.load(f"k,año,n\n{n},a/b {n % 2},{n}\n0,é=%,{n}\nx,,\n")
    project.load("k,año,n\n3,,-1\n")
    assert read(spark, project.table, "k", "n", versionAsOf=1) == [(0, 2), (1, 1), (2, 2)]
    project.run("optimize")
    project.run("vacuum", "--retain", "0s", "--force")
    assert read(spark, project.table, "k", "`año`", "n") == project.delta_rs('k, "año", n')
    assert read(spark, project.table, "k", where="`_partition_año` = 'a/b 1' AND n > 6") == [
        (7,),
        (9,),
        (11,),
    ]
    assert read(spark, project.quarantine, "count(*)") == [(11,)]


def test_a_history(spark, project):
    project.define({"k": KEY, "v": ("int", {"delta_column": True})}, "scd2")
    project.load("k,v\n1,1\n")
    project.load("k,v\n1,2\n")
    assert read(spark, project.table, "v", "_valid_to", "_is_current") == [(1, 2, False), (2, None, True)]


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_every_reader_obeys_our_deletion_vectors(spark, project, mode):
    columns = {"k": KEY, "part": ("string", {"partition": True}), "n": ("int", {"delta_column": True})}
    properties = {"delta.enableDeletionVectors": "true", "delta.checkpointInterval": "3"}
    project.define(columns, mode, delete_when="part = 'gone'", table_properties=properties)
    project.load("k,part,n\n" + "".join(f"{k},a/b {k % 2},0\n" for k in range(5000)))
    model = dict.fromkeys(range(5000), 0)
    current = "_is_current" if mode == "scd2" else "true"
    for n in range(1, 5):
        changed = range(n, 5000, 70)
        project.load(f"k,part,n\n{n + 10},gone,{n}\n" + "".join(f"{k},new,{n}\n" for k in changed))
        model |= dict.fromkeys(changed, n)
        del model[n + 10]
        if n == 4:
            project.run("vacuum", "--retain", "0s", "--force")
        expected = sorted(model.items())
        assert project.delta_rs("k, n", current) == expected
        assert project.clickhouse("k, n", current) == expected
        assert read(spark, project.table, "k", "n", where=current) == expected
    assert list(project.table.glob("deletion_vector_*.bin"))
