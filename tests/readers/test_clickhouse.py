"""ClickHouse reads what we write."""

import csv
import io

import pytest

KEY = ("int", {"key": True})
VERSION = ("int", {"delta_column": True})


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("string", "ñ 日本 🙂", "ñ 日本 🙂"),
        ("boolean", "true", True),
        ("tinyint", "-128", -128),
        ("smallint", "32767", 32767),
        ("int", "-2147483648", -(2**31)),
        ("bigint", "9223372036854775807", 2**63 - 1),
        ("float", "0.25", 0.25),
        ("double", "-1.5e300", -1.5e300),
        ("decimal(5,2)", "-123.45", "-123.45"),
        ("decimal(18,0)", "999999999999999999", "999999999999999999"),
        ("decimal(38,10)", f"{'9' * 28}.{'1' * 10}", f"{'9' * 28}.{'1' * 10}"),
        ("date", "1969-12-31", "1969-12-31"),
        ("timestamp", "2024-03-09T14:30:00.000001+01:00", "2024-03-09 13:30:00.000001"),
        ("timestamp_ntz", "2024-03-31 02:30:00.5", "2024-03-31 02:30:00.500000"),
        ("binary", "bytes", "bytes"),
    ],
)
def test_each_plain_type(project, kind, text, value):
    project.define({"n": "int", "v": kind})
    project.load(f"n,v\n1,{text}\n2,\n")
    assert project.clickhouse("n, v") == [(1, value), (2, None)]


def test_nested_types(project):
    project.define({"a": "array<int>", "m": "map<string,bigint>", "s": "struct<x:int,tags:array<string>>"})
    project.load('{"a": [1, null], "m": {"k": 2}, "s": {"x": 3, "tags": ["t"]}}\n', ending="jsonl")
    assert project.clickhouse("a, m['k'], s.x, s.tags") == [([1, None], 2, 3, ["t"])]


@pytest.mark.parametrize(
    ("kind", "partition", "text", "helper"),
    [
        ("date", "year", "2024-12-31", "2024"),
        ("date", "month", "2024-02-29", "2024-02"),
        ("timestamp", "day", "2024-03-09T23:30:00-02:00", "2024-03-10"),
        ("timestamp", "hour", "2024-03-09T04:59:59.999999Z", "2024-03-09-04"),
        ("date", True, "2024-03-09", "2024-03-09"),
        ("bigint", True, "-7", -7),
        ("boolean", True, "false", False),
        # The hashes of these values are in Apache Iceberg's specification.
        ("bigint", "bucket(16)", "34", 2017239379 % 16),
        ("string", "bucket(16)", "iceberg", 1210000089 % 16),
        ("date", "bucket(16)", "2017-11-16", (-653330422 & 0x7FFFFFFF) % 16),
        ("timestamp", "bucket(16)", "2017-11-16T22:31:08Z", (-2047944441 & 0x7FFFFFFF) % 16),
        ("decimal(4,2)", "bucket(16)", "14.20", (-500754589 & 0x7FFFFFFF) % 16),
    ],
)
def test_each_partition_grain(project, kind, partition, text, helper):
    project.define({"n": "int", "v": (kind, {"partition": partition})})
    project.load(f"n,v\n1,{text}\n2,\n")
    assert project.delta().metadata().partition_columns == ["_partition_v"]
    assert project.clickhouse("n, _partition_v") == [(1, helper), (2, None)]


def test_awkward_partition_values_survive_merge_optimize_and_vacuum(project):
    values = [
        ".",
        "..",
        "/",
        "a/b",
        "a\\b",
        "100%",
        "%2F",
        "a b",
        " a",
        "a+b",
        "k=v",
        "#?&",
        "é",
        "A",
        "a",
        "*:'\"",
    ]

    def rows(n, first=0):
        text = io.StringIO()
        csv.writer(text).writerows([("k", "v", "n"), *((first + k, v, n) for k, v in enumerate(values))])
        return text.getvalue()

    project.define({"k": KEY, "v": ("string", {"partition": True}), "n": "int"}, "merge")
    project.load(rows(1))
    project.load(rows(2))
    project.load(rows(2, first=100))
    project.run("optimize")
    project.run("vacuum", "--retain", "0h", "--force")
    expected = [(first + k, v, v, 2) for first in (0, 100) for k, v in enumerate(values)]
    assert project.clickhouse("k, v, _partition_v, n") == expected
    assert project.delta_rs("k, v, _partition_v, n") == expected
    assert len(list(project.table.glob("_partition_v=*/*.parquet"))) == len(values)


def test_quarantine(project):
    project.define({"n": "int"}, on_invalid_row="QUARANTINE")
    project.load("n\n1\nnine\n")
    columns = "JSONExtractString(_row, 'n'), _violations, _source_line, _status"
    assert project.clickhouse(columns, table=project.quarantine) == [("nine", ["type:n"], 3, "open")]


def test_a_table_through_its_whole_life(project):
    columns = {"k": KEY, "v": "string", "day": ("date", {"partition": "year"}), "seq": VERSION}
    table = {"delete_when": "v = 'gone'", "merge_schema": True}
    project.define(columns, "merge", **table)
    project.load("k,v,day,seq\n1,a,2023-01-01,1\n2,b,2023-01-01,1\n3,c,2024-01-01,1\n")
    identity = project.delta().metadata().id
    project.load("k,v,day,seq\n1,moved,2024-01-01,2\n2,gone,,2\n")
    assert project.clickhouse("k, v, _partition_day") == [(1, "moved", "2024"), (3, "c", "2024")]

    columns["extra"] = "int"
    project.define(columns, "merge", **table)
    project.load("k,v,day,seq,extra\n4,d,2024-02-01,1,9\n")
    assert project.clickhouse("k, extra") == [(1, None), (3, None), (4, 9)]

    columns["k"] = ("bigint", {"key": True})
    columns["v"] = ("string", {"target_column": "label", "renamed_from": "v"})
    columns["day"] = ("date", {"partition": "month"})
    project.define(columns, "merge", merge_schema=True)
    project.run("apply", "--migrate")
    project.load("k,v,day,seq,extra\n5000000000,e,2024-02-02,1,\n")
    expected = [
        (1, "moved", "2024-01"),
        (3, "c", "2024-01"),
        (4, "d", "2024-02"),
        (5000000000, "e", "2024-02"),
    ]
    for upkeep in (["apply"], ["optimize"], ["vacuum", "--retain", "0h", "--force"]):
        project.run(*upkeep)
        assert project.clickhouse("k, label, _partition_day") == expected, upkeep
    assert len(project.data_files()) == 2
    assert project.delta().metadata().id == identity


def test_scd2(project):
    project.define({"k": KEY, "seq": VERSION}, "scd2")
    project.load("k,seq\n1,1\n1,3\n")
    project.load("k,seq\n1,2\n")
    assert project.clickhouse("_valid_from, _valid_to, _is_current") == [
        (1, 2, False),
        (2, 3, False),
        (3, None, True),
    ]


def test_checkpoints_come_at_the_declared_interval(project):
    project.define({"n": "int"}, table_properties={"delta.checkpointInterval": "2"})
    for n in range(5):
        project.load(f"n\n{n}\n")
    assert len(list(project.table.glob("_delta_log/*.checkpoint.parquet"))) == 2
    assert project.clickhouse("n") == [(n,) for n in range(5)]


@pytest.mark.parametrize("place", [0, 5000])
def test_one_long_text_among_short_ones(project, place):
    project.define({"k": "int", "v": "string"})
    project.load("k,v\n" + "".join(f"{k},{'x' * 1_000_000 if k == place else 'ok'}\n" for k in range(70_000)))
    assert project.clickhouse("max(length(v))") == [(1_000_000,)]
