"""Statistics are safe to prune by, and files are clustered, sized and rewritten only as needed."""

import random

import pytest

HARD_VALUES = [
    ("bigint", "9007199254740993", "9007199254740993"),
    ("decimal(18,0)", "123456789012345679", "CAST('123456789012345679' AS DECIMAL(18,0))"),
    ("decimal(38,4)", f"-{'7' * 33}.0001", f"CAST('-{'7' * 33}.0001' AS DECIMAL(38,4))"),
    ("float", "0.1", "CAST('0.1' AS FLOAT)"),
    ("timestamp", "2024-01-01T00:00:00.000999Z", "'2024-01-01 00:00:00.000999'"),
    ("timestamp", "1969-12-31T23:59:59.999001Z", "'1969-12-31 23:59:59.999001'"),
    ("timestamp_ntz", "2024-01-01T00:00:00.000999", "'2024-01-01 00:00:00.000999'"),
    ("string", "z" * 300, f"'{'z' * 300}'"),
    ("string", "🙂" * 100, f"'{'🙂' * 100}'"),
]


@pytest.mark.parametrize(("kind", "text", "literal"), HARD_VALUES, ids=[kind for kind, *_ in HARD_VALUES])
def test_statistics_never_prune_a_row_that_is_there(project, kind, text, literal):
    project.define({"n": "int", "v": kind})
    project.load(f"n,v\n1,{text}\n2,\n")
    for read in (project.delta_rs, project.clickhouse):
        for operator in ("=", ">=", "<="):
            assert read("n", f"v {operator} {literal}") == [(1,)], (read.__name__, operator)
        assert read("n", "v IS NULL") == [(2,)], read.__name__


def test_a_key_has_statistics_past_the_32nd_column(project):
    names = [f"c{n}" for n in range(40)]
    project.define(dict.fromkeys(names, "int") | {"k": ("int", {"key": True})})
    project.load(f"{','.join(names)},k\n{'0,' * 40}7\n")
    assert '"k\\":7' in (project.table / f"_delta_log/{0:020}.json").read_text()


def test_merge_rewrites_only_the_files_that_change(project):
    project.define({"k": ("int", {"key": True}), "v": "string"}, "merge")
    for rows in ("1,a\n9,a", "2,a\n8,a", "3,a\n7,a"):
        project.load(f"k,v\n{rows}\n")
    before = {file["path"] for file in project.data_files()}
    project.load("k,v\n1,a\n2,changed\n5,new\n")
    assert len(before - {file["path"] for file in project.data_files()}) == 1


def test_z_order_is_fair_to_unlike_columns(project):
    pick = random.Random(7).randrange
    clustered = {"z_order": True}
    columns = {"small": ("smallint", clustered), "name": ("string", clustered), "noise": "string"}
    project.define(columns, table_properties={"delta.targetFileSize": "32768"})
    rows = (f"{pick(200)},customer-number-{pick(10**6):06},{pick(2**128):x}\n" for _ in range(40_000))
    project.load("small,name,noise\n" + "".join(rows))
    files = project.data_files()
    assert len(files) >= 16
    assert max(file["size_bytes"] for file in files) < 4 * 32768
    for column, value in {"small": 61, "name": "customer-number-700000"}.items():
        assert (
            sum(file[f"min.{column}"] <= value <= file[f"max.{column}"] for file in files) <= len(files) / 2
        )
    assert project.run("optimize")["tables"][0]["status"] == "unchanged"


def test_auto_compact_keeps_small_files_few(project):
    project.define({"n": "int"}, table_properties={"delta.autoOptimize.autoCompact": "true"})
    for n in range(10):
        project.load(f"n\n{n}\n")
    assert len(project.data_files()) < 8
    assert project.clickhouse("n") == [(n,) for n in range(10)]
