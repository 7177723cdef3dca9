"""A project in a temporary folder, whose tables the tests read and write with other tools."""

import json
import os
import subprocess
from pathlib import Path

import chdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

BINARY = Path(os.environ["INGESTIA"]).resolve()


class Project:
    """One table, `main.s.t`, with its dictionary in t.json and its files in in/."""

    name = "t"

    def __init__(self, root):
        self.root = root
        self.table = root / "lake/main/s/t"
        self.quarantine = root / "lake/main/s/t_quarantine"
        self.files = 0
        (root / "in").mkdir()

    def define(self, columns, mode="append", constraints=None, source=None, **table):
        """A column is its type, or a pair of its type and its other keys."""
        pairs = {name: (kind, {}) if isinstance(kind, str) else kind for name, kind in columns.items()}
        body = {
            "table": {"schema": "s", "write_mode": mode, **table},
            "source": {"path": "in", **(source or {})},
            "columns": {name: {"data_type": kind, **more} for name, (kind, more) in pairs.items()},
            "constraints": constraints or {},
        }
        (self.root / "t.json").write_text(json.dumps({"data_dictionary": {"t": body}}, ensure_ascii=False))

    def run(self, command, *flags, exits=0):
        words = [BINARY, *command.split(), f"{self.name}.json", "--lake", "lake", "--format", "json", *flags]
        done = subprocess.run(words, cwd=self.root, capture_output=True, text=True, check=False)
        assert done.returncode == exits, done.stdout + done.stderr
        return json.loads(done.stdout)

    def load(self, text, *flags, ending="csv", replace=False, exits=0):
        """Applies one more file, or the last one with new content."""
        self.files += not replace
        (self.root / f"in/{self.files:03}.{ending}").write_bytes(text.encode())
        return self.run("apply", *flags, exits=exits)

    def delta(self, version=None):
        return DeltaTable(self.table, version=version)

    def data_files(self):
        return pa.table(self.delta().get_add_actions(flatten=True)).to_pylist()

    def delta_rs(self, columns, where="true", version=None):
        """The rows as delta-rs reads them, in order."""
        sql = f"SELECT {columns} FROM t WHERE {where} ORDER BY {columns}"
        rows = pa.table(QueryBuilder().register("t", self.delta(version)).execute(sql).read_all())
        return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))

    def clickhouse(self, columns, where="true", table=None):
        """The rows as ClickHouse reads them, in order. It shares no code with the delta-rs writer."""
        sql = f"""SELECT {columns} FROM deltaLakeLocal('{table or self.table}') WHERE {where} ORDER BY ALL
                  SETTINGS session_timezone = 'UTC', output_format_json_quote_decimals = 1,
                           output_format_json_quote_64bit_integers = 0"""
        lines = chdb.query(sql, "JSONCompactEachRow").bytes().splitlines()
        return [tuple(json.loads(line)) for line in lines]


@pytest.fixture
def project(tmp_path, monkeypatch):
    # chdb reads only below the working folder.
    monkeypatch.chdir(tmp_path.parent)
    return Project(tmp_path)
