"""We share a table with delta-rs: each obeys what the other declares."""

import base64
import json
import os
import string
import struct

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

COLUMNS = {"k": ("int", {"key": True}), "v": "string"}


def write(project, keys, values, **options):
    rows = pa.table({"k": pa.array(keys, pa.int32()), "v": pa.array(values, pa.string())})
    write_deltalake(project.table, rows, mode="append", **options)


def failed(result):
    return {rule["name"]: rule["failed"] for rule in result["tables"][0]["rules"] if rule["failed"]}


def check(expr, **more):
    return {"c": {"type": "check", "check_expr": expr, **more}}


def test_our_check_and_not_null_bind_them(project):
    project.define(COLUMNS, constraints=check("NOT (k > 4 AND v = 'x')"), enable_control_columns=False)
    project.load("k,v\n1,x\n")
    write(project, [4, 6, 7], ["x", "y", None])
    for key in (5, None):
        with pytest.raises(DeltaError):
            write(project, [key], ["x"])
    assert project.delta_rs("k") == [(1,), (4,), (6,), (7,)]


@pytest.mark.parametrize("constraint", [check("k < 5", severity="WARN"), check("k < 5", where="v = 'small'")])
def test_a_check_binds_them_no_more_than_us(project, constraint):
    project.define(COLUMNS, constraints=constraint, enable_control_columns=False)
    project.load("k,v\n1,small\n")
    write(project, [9], ["big"])
    assert project.delta_rs("k") == [(1,), (9,)]


def test_their_check_binds_us_and_outlives_our_changes(project):
    project.define(COLUMNS, "merge", on_invalid_row="SKIP")
    project.load("k,v\n1,a\n")
    project.delta().alter.add_constraint({"short": "v <> 'long'"})
    # A Delta CHECK fails on NULL too.
    assert list(failed(project.load("k,v\n1,long\n2,\n3,ok\n", exits=1)).values()) == [2]
    project.define(COLUMNS | {"k": ("bigint", {"key": True})}, "merge", constraints=check("k > 0"))
    project.load("k,v\n3,ok\n", "--migrate", replace=True)
    assert {
        "delta.constraints.short",
        "delta.constraints.c",
    } <= project.delta().metadata().configuration.keys()


def test_their_rows_hold_their_keys(project):
    project.define(COLUMNS, enable_control_columns=False)
    project.load("k,v\n1,a\n")
    write(project, [2], ["theirs"])
    assert failed(project.load("k,v\n2,ours\n", exits=1)) == {"key": 1}


def test_their_upkeep_makes_us_load_nothing_twice(project):
    project.define(COLUMNS)
    project.load("k,v\n1,a\n")
    project.load("k,v\n2,b\n")
    project.delta().optimize.compact()
    project.delta().create_checkpoint()
    project.delta().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    project.load("k,v\n3,c\n")
    assert project.delta_rs("k") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("control_columns", [False, True])
def test_we_take_over_a_table_that_fits(project, control_columns):
    write(project, [1, 2], ["a", "b"], configuration={"delta.logRetentionDuration": "interval 90 days"})
    identity = project.delta().metadata().id
    project.define(COLUMNS, "merge", enable_control_columns=control_columns, merge_schema=True)
    rows = project.load("k,v\n1,a\n2,z\n3,c\n")["tables"][0]["rows"]
    assert (rows["unchanged"], rows["updated"], rows["inserted"]) == (1, 1, 1)
    assert project.clickhouse("k, v") == [(1, "a"), (2, "z"), (3, "c")]
    assert project.delta().metadata().id == identity
    assert project.delta().metadata().configuration["delta.logRetentionDuration"] == "interval 90 days"


def test_we_take_over_no_table_whose_rows_break_the_key(project):
    write(project, [1, 1], ["a", "b"])
    project.define(COLUMNS, "merge", enable_control_columns=False)
    assert failed(project.load("k,v\n2,c\n", exits=1)) == {"key": 1}
    assert project.delta().version() == 0


def test_a_table_that_does_not_fit_needs_consent(project):
    write(project, [1], ["a"], partition_by=["v"])
    project.define(COLUMNS | {"k": ("bigint", {"key": True})}, enable_control_columns=False)
    assert "--migrate" in json.dumps(project.load("k,v\n2,b\n", exits=2))
    project.run("apply", "--migrate")
    assert project.clickhouse("k, v") == [(1, "a"), (2, "b")]


def test_a_feature_that_we_cannot_honour_is_refused_by_name(project):
    write(project, [1], ["a"])
    protocol = {
        "minReaderVersion": 1,
        "minWriterVersion": 7,
        "writerFeatures": ["domainMetadata", "rowTracking"],
    }
    (project.table / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}) + "\n")
    project.define(COLUMNS, enable_control_columns=False)
    assert "rowTracking" in json.dumps(project.load("k,v\n2,b\n", exits=2))
    assert not (project.table / f"_delta_log/{2:020}.json").exists()


def test_descriptions_and_properties_are_in_the_table(project):
    columns = {"k": ("int", {"description": "A number."})}
    project.define(columns, description="Numbers.", table_properties={"team": "data"})
    project.load("k\n1\n")
    metadata, protocol = project.delta().metadata(), project.delta().protocol()
    assert (metadata.description, metadata.configuration["team"]) == ("Numbers.", "data")
    assert project.delta().schema().fields[0].metadata["comment"] == "A number."
    assert (protocol.min_reader_version, protocol.min_writer_version) == (1, 2)


def test_vacuum_takes_orphans_and_leaves_what_the_table_needs(project):
    project.define(COLUMNS, "merge")
    project.load("k,v\n1,a\n")
    project.load("k,v\n1,b\n")
    orphan = project.table / "part-of-a-crashed-run.parquet"
    orphan.write_bytes(b"PAR1")
    project.run("vacuum")
    assert orphan.exists()
    assert project.delta_rs("v", version=0) == [("a",)]
    told = project.run("vacuum", "--retain", "0h", "--force", "--dry-run")["tables"][0]["files_removed"]
    assert orphan.name in told and len(told) == 2 and all((project.table / name).exists() for name in told)
    project.run("vacuum", "--retain", "0h", "--force")
    assert not any((project.table / name).exists() for name in told)
    assert project.clickhouse("k, v") == [(1, "b")]


def deletion_vector(row):
    """Marks one row as deleted: a Roaring bitmap, inline and in Z85, as the Delta protocol lays it out."""
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, row)
    b85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
    z85 = string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"
    text = base64.b85encode(bitmap, pad=True).decode().translate(str.maketrans(b85, z85))
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(bitmap), "cardinality": 1}


@pytest.mark.parametrize(
    ("mode", "rows", "expected"),
    [
        ("append", "2,new", [(1, "a"), (2, "new"), (3, "c")]),
        ("append", "4,d", [(1, "a"), (3, "c"), (4, "d")]),
        ("merge", "3,z", [(1, "a"), (3, "z")]),
        ("merge", "2,b", [(1, "a"), (2, "b"), (3, "c")]),
    ],
)
def test_rows_in_their_deletion_vectors_stay_deleted(project, mode, rows, expected):
    write(project, [1, 2, 3], ["a", "b", "c"], configuration={"delta.enableDeletionVectors": "true"})
    log = (project.table / f"_delta_log/{0:020}.json").read_text().splitlines()
    add = next(action["add"] for action in map(json.loads, log) if "add" in action)
    actions = [
        {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": add["modificationTime"]}},
        {"add": add | {"deletionVector": deletion_vector(1)}},
    ]
    (project.table / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert project.delta_rs("k") == [(1,), (3,)]
    project.define(COLUMNS, mode, enable_control_columns=False)
    project.load(f"k,v\n{rows}\n")
    assert project.delta_rs("k, v") == expected
    project.run("optimize")
    project.run("vacuum", "--retain", "0h", "--force")
    assert project.delta_rs("k, v") == expected


def test_we_read_a_table_whose_files_they_rewrote(project):
    project.define(COLUMNS | {"v": ("string", {"partition": True})}, "merge")
    project.load("k,v\n1,a b\n2,a b\n3,c\n")
    project.delta().delete("k = 2")
    project.delta().update({"k": "30"}, predicate="k = 3")
    rows = project.load("k,v\n1,a b\n2,a b\n30,d\n")["tables"][0]["rows"]
    assert (rows["unchanged"], rows["inserted"], rows["updated"]) == (1, 1, 1)
    assert project.clickhouse("k, _partition_v") == [(1, "a b"), (2, "a b"), (30, "d")]


def test_a_struct_that_they_widened_is_null_in_older_files(project):
    for k, value in enumerate([{"a": 1}, {"a": 2, "b": "x"}]):
        write_deltalake(project.table, pa.table({"k": [k], "s": [value]}), mode="append", schema_mode="merge")
    project.define({"k": "bigint", "s": "struct<a:bigint,b:string>"}, enable_control_columns=False)
    project.run("optimize")
    assert len(project.data_files()) == 1
    assert project.delta_rs("k, s") == [(0, {"a": 1, "b": None}), (1, {"a": 2, "b": "x"})]


def test_the_length_of_their_varchar_binds_us(project):
    code = pa.field("code", pa.string(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"})
    write_deltalake(project.table, pa.table({"code": ["ab"]}, pa.schema([code])))
    project.define({"code": "string"}, enable_control_columns=False)
    assert "length:code" in project.load("code\nabc\n", exits=1)["diagnostics"][0]["message"]
    project.load("code\nçd\n", replace=True)
    assert project.delta_rs("code") == [("ab",), ("çd",)]


def test_a_longer_retention_keeps_what_a_checkpoint_has_forgotten(project):
    properties = {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    project.define({"k": "int"}, "overwrite", table_properties=properties)
    project.load("k\n1\n")
    (first,) = project.table.glob("*.parquet")
    os.utime(first, (0, 0))
    project.load("k\n22\n", replace=True)
    project.delta().create_checkpoint()
    project.run("vacuum", "--retain", "1h")
    assert project.delta_rs("k", version=0) == [(1,)]
    project.run("vacuum")
    assert not first.exists()


@pytest.mark.parametrize(
    ("before", "after", "value"), [(True, False, "held"), (False, True, "theirs"), (True, True, None)]
)
def test_their_row_has_the_place_of_their_commit_in_a_replay(project, before, after, value):
    project.define(COLUMNS, "merge", constraints=check("v <> 'held'", severity="QUARANTINE", where="k = 1"))
    project.load("k,v\n0,a\n")
    if before:
        write(project, [1], ["theirs"], schema_mode="merge")
    project.load("k,v\n1,held\n")
    if after:
        write(project, [2 if before else 1], ["theirs"], schema_mode="merge")
    project.define(COLUMNS, "merge")
    project.run("quarantine replay", exits=0 if value else 2)
    assert project.delta_rs("v", "k = 1") == [(value or "theirs",)]
