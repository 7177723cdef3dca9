"""Real servers on loopback, each started once, and a project that uses them."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import pyarrow as pa
import pytest
import real_servers
from deltalake import DeltaTable, QueryBuilder

BINARY = Path(os.environ["INGESTIA"]).resolve()


class Site:
    """A project whose commands see only the variables that a test gives them."""

    def __init__(self, root):
        self.root = root
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "AWS_EC2_METADATA_DISABLED": "true"}
        self.secrets = list(real_servers.SECRETS)
        self.write("ingestia.yaml", "{}")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text if isinstance(text, str) else json.dumps(text))

    def define(self, columns, source, mode="overwrite", name="t", more=None, **table):
        """A column is its type, or a pair of its type and its other keys."""
        pairs = {key: (kind, {}) if isinstance(kind, str) else kind for key, kind in columns.items()}
        body = {
            "table": {"schema": "s", "write_mode": mode, "on_invalid_row": "QUARANTINE", **table},
            "source": source,
            "columns": {key: {"data_type": kind, **keys} for key, (kind, keys) in pairs.items()},
        }
        self.write(f"d/{name}.yaml", {"data_dictionary": {name: body | (more or {})}})

    def start(self, *words, **env):
        command, pipe = [BINARY, *words, "--format", "json", "-vv"], subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.root, env=self.env | env, stdout=pipe, stderr=pipe, text=True
        )

    def finish(self, process, exits=0):
        out, errors = process.communicate(timeout=120)
        assert process.returncode == exits, out + errors
        assert not [secret for secret in self.secrets if secret in out + errors]
        return json.loads(out)

    def run(self, *words, exits=0, **env):
        return self.finish(self.start(*words, **env), exits)

    def apply(self, *flags, **env):
        """The counts of the first table that are not zero."""
        rows = self.run("apply", "d", *flags, **env)["tables"][0]["rows"]
        return {fate: count for fate, count in rows.items() if count}

    def fails(self, *words, exits=3, **env):
        """The code and the text of the first error."""
        told = self.run(*(words or ("apply", "d")), exits=exits, **env)["diagnostics"]
        error = next(diagnostic for diagnostic in told if diagnostic["level"] == "error")
        return error["code"], f"{error['message']}; {error['help']}"

    def select(self, columns, table="main/s/t", lake=None, options=None):
        """The rows as delta-rs reads them, in order of the first column."""
        delta = DeltaTable(f"{lake or self.root / 'lake'}/{table}", storage_options=options)
        sql = f"SELECT {columns} FROM t ORDER BY 1"
        rows = pa.table(QueryBuilder().register("t", delta).execute(sql).read_all())
        return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))

    def files(self, folder="lake"):
        return {path: path.read_bytes() for path in (self.root / folder).rglob("*") if path.is_file()}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="session")
def certificates():
    with real_servers.certificates() as folder:
        yield folder


@pytest.fixture(scope="session")
def postgres_server(certificates):
    with real_servers.postgres(certificates) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server(certificates):
    with real_servers.mariadb(certificates) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server(certificates):
    with real_servers.mysql(certificates) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with real_servers.s3() as server:
        yield server


@pytest.fixture(scope="session")
def azure_server():
    with real_servers.azurite() as server:
        yield server


def fresh(server):
    return server.create(f"x{uuid.uuid4().hex[:8]}")


@pytest.fixture
def postgres(postgres_server, site):
    site.env["PW"] = real_servers.PASSWORD
    return fresh(postgres_server)


@pytest.fixture
def mariadb(mariadb_server, site):
    site.env["PW"] = real_servers.PASSWORD
    return fresh(mariadb_server)


@pytest.fixture
def mysql(mysql_server, site):
    site.env["PW"] = real_servers.PASSWORD
    return fresh(mysql_server)


@pytest.fixture(params=["mariadb", "mysql"])
def any_mysql(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mariadb", "mysql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def s3(s3_server, site):
    bucket = fresh(s3_server)
    site.env |= bucket.env()
    return bucket


@pytest.fixture
def azure(azure_server, site):
    container = fresh(azure_server)
    site.env |= container.env()
    return container


@pytest.fixture(params=["s3", "azure"])
def bucket(request):
    return request.getfixturevalue(request.param)
