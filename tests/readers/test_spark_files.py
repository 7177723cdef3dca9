"""Files and tables as Spark writes them, and what Spark needs of ours."""

import datetime as dt
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

KEY = ("int", {"key": True})
JULIAN = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}
# What Spark stores for 1500-03-01 in its old calendar.
STORED, MEANT = dt.date(1500, 3, 11), dt.date(1500, 3, 1)
A_IS_1 = {"metadata": b"\x01\x01\x00\x01a", "value": bytes([2, 1, 0, 0, 2, 12, 1])}


def field(name, kind, **metadata):
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata}


def their_table(folder, fields, rows, footer=None, readers=(), writers=(), properties=None):
    (folder / "_delta_log").mkdir(parents=True)
    pq.write_table(rows.replace_schema_metadata(footer), folder / "part.parquet")
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [*readers, *writers]}
    protocol |= {"minReaderVersion": 3, "readerFeatures": readers} if readers else {}
    schema = json.dumps({"type": "struct", "fields": fields})
    metadata = {"id": "theirs", "format": {"provider": "parquet", "options": {}}, "schemaString": schema}
    metadata |= {"partitionColumns": [], "configuration": properties or {}}
    add = {"path": "part.parquet", "size": (folder / "part.parquet").stat().st_size, "partitionValues": {}}
    add |= {"modificationTime": 0, "dataChange": True}
    actions = [{"protocol": protocol}, {"metaData": metadata}, {"add": add}]
    (folder / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def days(*values):
    return pa.table({"k": pa.array(range(len(values)), pa.int32()), "d": values})


def test_julian_dates_are_read_as_spark_reads_them(project):
    rows = days(STORED, dt.date(2024, 1, 1)).append_column("all", pa.array([[STORED], None]))
    pq.write_table(rows.replace_schema_metadata(JULIAN), project.root / "in/1.parquet")
    project.define({"d": "date", "all": "array<date>"})
    project.run("apply")
    assert project.delta_rs('d, "all"') == [(MEANT, [MEANT]), (dt.date(2024, 1, 1), None)]


@pytest.mark.parametrize(("zone", "exits"), [("UTC", 0), ("Europe/Paris", 1)])
def test_an_old_timestamp_is_rebased_only_where_that_is_exact(project, zone, exits):
    rows = pa.table({"at": pa.array([dt.datetime(1500, 3, 11, 12, tzinfo=dt.UTC)])})
    footer = JULIAN | {"org.apache.spark.timeZone": zone}
    pq.write_table(rows.replace_schema_metadata(footer), project.root / "in/1.parquet")
    project.define({"at": "timestamp"})
    told = project.run("apply", exits=exits)["diagnostics"]
    if exits:
        assert told[0]["code"] == "legacy_calendar"
    else:
        assert project.delta_rs("at") == [(dt.datetime(1500, 3, 1, 12, tzinfo=dt.UTC),)]


def test_julian_dates_stay_in_a_delta_source_and_in_rows_that_a_merge_carries(project):
    fields = [field("k", "integer"), field("d", "date")]
    their_table(project.table, fields, days(STORED, STORED), JULIAN)
    their_table(project.root / "in/source", fields, days(dt.date(1000, 1, 6)), JULIAN)
    project.define({"k": KEY, "d": "date"}, "merge", enable_control_columns=False)
    project.run("apply")
    assert project.delta_rs("k, d") == [(0, dt.date(1000, 1, 1)), (1, MEANT)]
    footer = pq.read_metadata(project.delta().file_uris()[0]).metadata
    assert footer == {b"org.apache.spark.version": b"3.5.0"}


def test_nanoseconds_in_a_struct_are_not_dropped(project):
    times = pa.StructArray.from_arrays([pa.array([1000, 1001], pa.timestamp("ns"))], ["at"])
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"s": times}), project.root / "in/1.parquet", **options)
    project.define({"s": "struct<at:timestamp>"}, on_invalid_row="QUARANTINE")
    rows = project.run("apply")["tables"][0]["rows"]
    assert (rows["inserted"], rows["quarantined"]) == (1, 1)


def test_the_cast_that_a_refusal_names_drops_nanoseconds(project):
    pq.write_table(
        pa.table({"at": pa.array([1001], pa.timestamp("ns", "UTC"))}), project.root / "in/1.parquet"
    )
    project.define({"at": "timestamp"})
    assert "CAST" in json.dumps(project.run("apply", exits=1)).upper()
    project.define({"at": ("timestamp", {"transform_expr": "CAST(at AS TIMESTAMP)"})})
    project.run("apply")
    assert project.delta_rs("at") == [(dt.datetime(1970, 1, 1, microsecond=1, tzinfo=dt.UTC),)]


@pytest.mark.parametrize("more", [[], ["vacuumProtocolCheck"]])
def test_a_variant_is_its_json(project, more):
    parts = pa.struct([pa.field(name, pa.binary(), nullable=False) for name in A_IS_1])
    rows = pa.table({"j": pa.array([A_IS_1, None], parts)})
    their_table(project.root / "in/source", [field("j", "variant")], rows, readers=["variantType", *more])
    project.define({"j": "string", "a": ("int", {"transform_expr": "get_json_object(j, '$.a')"})})
    project.run("apply")
    assert project.delta_rs("j, a") == [('{"a":1}', 1), (None, None)]


def test_a_widened_column_is_read_in_its_new_type(project):
    changes = {"delta.typeChanges": [{"fromType": "integer", "toType": "long"}]}
    fields = [field("k", "long", **changes), field("d", "date")]
    their_table(project.root / "in/source", fields, days(MEANT), readers=["typeWidening"])
    project.define({"k": "bigint", "d": "date"})
    project.run("apply")
    assert project.delta_rs("k, d") == [(0, MEANT)]


@pytest.mark.parametrize("feature", ["timeMachine", "catalogManaged"])
def test_a_feature_that_cannot_be_read_is_named(project, feature):
    features = {"readers": [feature], "writers": ["inCommitTimestamp"]}
    their_table(project.root / "in/source", [field("k", "integer")], days(MEANT), **features)
    project.define({"k": "int"})
    (told,) = project.run("apply", exits=1)["diagnostics"]
    assert told["code"] == "unsupported_table" and feature in told["message"]


def test_a_table_that_is_taken_over_keeps_its_inner_comments_and_protected_log(project):
    inner = {"type": "struct", "fields": [field("a", "long", comment="In metres")]}
    properties = {"delta.checkpointInterval": "1", "delta.logRetentionDuration": "interval 0 seconds"}
    rows = pa.table({"s": [{"a": 1}]})
    their_table(
        project.table, [field("s", inner)], rows, writers=["checkpointProtection"], properties=properties
    )
    project.define({"s": "struct<a:bigint>"}, enable_control_columns=False, description="Ours now")
    for a in (2, 3):
        project.load(json.dumps({"s": {"a": a}}), ending="jsonl")
    assert "In metres" in project.delta().schema().to_json()
    assert (project.table / f"_delta_log/{0:020}.json").exists()


def test_spark_can_parse_our_properties_see_our_folders_and_show_our_history(project):
    properties = {"delta.dataSkippingStatsColumns": "net-amount, k"}
    columns = {"k": KEY, "net-amount": "int", "año": ("string", {"partition": True})}
    project.define(columns, "merge", table_properties=properties)
    project.load("k,net-amount,año\n1,1,x\n2,2,x\n")
    project.load("k,net-amount,año\n1,5,x\n")
    assert project.delta().metadata().configuration["delta.dataSkippingStatsColumns"] == "`net-amount`, k"
    assert not [file for file in project.data_files() if file["path"].startswith("_")]
    last = next(project.delta().history(1))
    assert last["engineInfo"].startswith("ingestia/") and last["isBlindAppend"] is False
    assert last["operationMetrics"].items() >= {"numTargetRowsUpdated": "1", "numOutputRows": "2"}.items()
