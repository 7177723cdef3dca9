"""Replaying the change feed, as delta-rs reads it, gives the table at every version."""

from collections import Counter

import pyarrow as pa
import pytest

FEED = {"delta.enableChangeDataFeed": "true"}
COLUMNS = {
    "k": ("int", {"key": True}),
    "v": ("string", {"partition": True}),
    "seq": ("int", {"delta_column": True}),
}


def changes(project, version):
    return pa.table(project.delta().load_cdf(version, version).read_all()).to_pylist()


def replayed(project, names):
    rows = Counter()
    for version in range(project.delta().version() + 1):
        for change in changes(project, version):
            gone = change["_change_type"] in ("delete", "update_preimage")
            rows[tuple(change[name] for name in names)] += -1 if gone else 1
        assert min(rows.values(), default=0) >= 0, f"version {version} takes out a row that was not there"
    return +rows


@pytest.mark.parametrize(
    ("mode", "options", "files"),
    [
        ("append", {}, ["1,a,1", "2,a,1"]),
        ("overwrite", {}, ["1,a,1\n2,b,1", "2,c,2\n3,,2"]),
        ("overwrite", {"overwrite_scope": "partitions"}, ["1,a,1\n2,b,1", "3,a,2\n4,,2"]),
        (
            "merge",
            {"delete_when": "v = 'gone'"},
            ["1,a,1\n2,a,1\n3,a,1\n5,,1", "1,b,2\n2,gone,2\n4,a,1\n5,a,2"],
        ),
        ("merge", {"delete_missing": True}, ["1,a,1\n2,a,1\n3,b,1", "1,a,1\n4,b,1"]),
        ("scd2", {"delete_when": "v = 'gone'"}, ["1,a,1\n2,a,1", "1,c,3\n2,gone,2", "1,b,2\n1,z,3"]),
    ],
)
def test_replay_gives_the_table(project, mode, options, files):
    names = ["k", "v", "_partition_v", "seq", "_ingestion_id", *(["_valid_to"] if mode == "scd2" else [])]
    project.define(COLUMNS, mode, table_properties=FEED, **options)
    for n, rows in enumerate(files):
        project.load(f"k,v,seq\n{rows}\n", replace=mode == "overwrite" and n > 0)
        assert replayed(project, names) == Counter(project.delta_rs(", ".join(names)))


def test_rows_that_are_only_copied_are_no_changes(project):
    project.define(COLUMNS, "merge", table_properties=FEED, delete_when="v = 'gone'")
    project.load("k,v,seq\n1,a,1\n2,a,1\n3,a,1\n4,a,1\n")
    project.load("k,v,seq\n1,a,2\n2,gone,2\n3,a,1\n5,a,1\n")
    told = sorted((change["k"], change["_change_type"]) for change in changes(project, 1))
    assert told == [(1, "update_postimage"), (1, "update_preimage"), (2, "delete"), (5, "insert")]
    project.load("k,v,seq\n6,a,1\n")
    project.run("optimize")
    project.run("vacuum")
    assert changes(project, 3) == []
    assert len(changes(project, 1)) == 4
