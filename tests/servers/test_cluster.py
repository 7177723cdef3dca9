"""A scheduler and two executors, with the lake in a bucket or the source in a database."""

import base64
import contextlib
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pytest
import real_servers
from conftest import BINARY
from wiretap import Tap

REPOSITORY = Path(__file__).resolve().parents[2]
CLOCK = ("--as-of", "2024-06-01T00:00:00Z")
KEY = ("int", {"key": True})


class Server:
    def __init__(self, folder, name, env, *words):
        self.log = folder / f"{name}.log"
        with self.log.open("w") as log:
            command = [BINARY, "cluster", *words, "-vv"]
            self.process = subprocess.Popen(
                command, cwd=folder, env=env | {"TMPDIR": str(folder)}, stderr=log
            )

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, self.log.read_text())):
            assert time.monotonic() < deadline, self.log.read_text()[-3000:]
            time.sleep(0.005)
        return found

    def kill(self):
        self.process.kill()
        self.process.wait()


def credentials(site):
    """The file that the site's commands read when they are given none."""
    return site.root / ".config/ingestia/cluster.pem"


@pytest.fixture
def cluster(tmp_path_factory, site):
    """Starts one whose executors have `env`, and gives the scheduler's port and the executors."""
    servers = []

    def start(env, relay=lambda port: port, allowed=()):
        folder = tmp_path_factory.mktemp("cluster")
        bare = {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
        words = ("scheduler", "--listen", "127.0.0.1:0", "--executor-timeout", "8s")
        shared = ("--credentials", credentials(site))
        servers.append(Server(folder, "scheduler", bare, *words, *shared))
        port = int(servers[-1].wait_for(r"schedules at \S+:(\d+)\n")[1])
        relayed = relay(port)
        for name in "ab":
            words = ("executor", "--scheduler", f"127.0.0.1:{relayed}", "--threads", "1", *shared)
            allowing = (f"--allow-env={variable}" for variable in allowed)
            servers.append(Server(folder, name, bare | env, *words, *allowing))
            servers[-1].wait_for("has joined")
        return port, servers[-2:]

    yield start
    for server in servers:
        server.kill()
        assert not [secret for secret in site.secrets if secret in server.log.read_text()]


def on(port, tasks=4):
    return ("--cluster", f"http://127.0.0.1:{port}", "--tasks", str(tasks))


def counts(told):
    return [(table["table"], table["status"], table["rows"], table["files"]) for table in told["tables"]]


def assert_same(site, bucket, table, columns="* EXCEPT (_ingestion_id)"):
    """The table in the bucket has the rows of the one in `lake`."""
    spread = site.select(columns, table, bucket.url + "/lake", bucket.options())
    assert sorted(spread, key=repr) == sorted(site.select(columns, table), key=repr), table


def test_the_example_in_a_bucket_equals_a_local_run(site, bucket, cluster):
    port, _ = cluster(bucket.env())
    for folder in ("dictionaries", "fixtures/nycflights13"):
        shutil.copytree(REPOSITORY / folder, site.root / folder)
    local = site.run("apply", "dictionaries", *CLOCK)
    assert counts(
        site.run("apply", "dictionaries", *CLOCK, "--lake", f"{bucket.url}/lake", *on(port))
    ) == counts(local)
    for table in [*(table["table"] for table in local["tables"]), "main.operations.flights_quarantine"]:
        assert_same(site, bucket, table.replace(".", "/"))


@pytest.mark.parametrize(("mode", "step"), [("append", "Write"), ("merge", "Rewrite"), ("scd2", "Decide")])
def test_a_split_object_lands_once_though_an_executor_is_killed(site, s3, cluster, mode, step):
    (port, executors), dice = cluster(s3.env()), random.Random(mode)
    columns = {
        "k": KEY,
        "p": ("int", {"partition": True}),
        "n": ("int", {"delta_column": True}),
        "note": "string",
    }
    once = {"constraints": {"once": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}}}
    site.define(columns, {"path": f"{s3.url}/in"}, mode, more=once)
    spread = ("apply", "d", *CLOCK, "--lake", f"{s3.url}/lake")
    for number in (1, 2):
        rows = (
            f'{dice.randrange(20_000)},{dice.choice("123456789x")},{dice.randrange(3)},"a\n1,2"\n'
            for _ in range(20_000)
        )
        s3.put(f"in/{number}.csv", "k,p,n,note\n" + "".join(rows))
        driver = site.start(*spread, *(on(port, 6) if number == 2 else ()))
        if number == 2:
            executors[0].wait_for(f"step={step}")
            executors[0].kill()
        assert counts(site.finish(driver)) == counts(site.run("apply", "d", *CLOCK))
    site.run("vacuum", "d", "--retain", "0s", "--force", "--lake", f"{s3.url}/lake")
    assert_same(site, s3, "main/s/t")
    assert_same(site, s3, "main/s/t_quarantine")
    logs = [key for key in s3.names() if "/_delta_log/" in key and key.endswith(".json")]
    named = "".join(bytes(s3.store.get(key).bytes()).decode() for key in logs)
    assert all(key.rsplit("/", 1)[1] in named for key in s3.names() if key.endswith((".parquet", ".tmp")))


def test_a_run_ends_though_the_line_breaks_as_a_task_reports(site, cluster):
    site.define({"k": KEY}, {"path": "../in"}, "append")
    site.write("in/1.csv", "k\n" + "".join(f"{k}\n" for k in range(100)))
    cut = []

    def cut_once(piece):
        # The name of a figure that comes with a task's result.
        if b"repart_time" in piece and not cut:
            cut.append(piece)
            raise OSError
        return piece

    with contextlib.ExitStack() as taps:
        own = credentials(site)
        port, _ = cluster(
            {}, lambda port: taps.enter_context(Tap(port, rewrite=cut_once, credentials=own)).port
        )
        assert site.apply(*on(port)) == {"read": 100, "inserted": 100} and cut


def orders_in(sent):
    """The orders in what a driver sent: each is a frame of Zstandard after a node's mark and its step."""
    orders = []
    for node in sent.split(b"\0ingestia")[1:]:
        stream, order = pa.CompressedInputStream(pa.BufferReader(node[1:]), "zstd"), b""
        with contextlib.suppress(OSError):
            while piece := stream.read(1):
                order += piece
        orders.append(order.decode())
    return orders


def test_executors_bring_their_own_credentials_and_no_plan_holds_any(site, s3, postgres, cluster):
    postgres.sql("CREATE TABLE t (k int, n int); INSERT INTO t VALUES (1, 1), (2, 1)")
    options = {name.lower(): value for name, value in s3.env().items()}
    site.env = {name: value for name, value in site.env.items() if name not in s3.env()} | {"SALT": "paprika"}
    site.write("ingestia.yaml", {"lake": s3.url, "storage_options": options})
    hashed = ("string", {"transform_expr": "md5(concat(secret('SALT'), k))"})
    source = {"database": postgres.url().replace("${PW}", real_servers.PASSWORD), "table": "t"}
    site.define({"k": KEY, "n": ("int", {"delta_column": True}), "h": hashed}, source, "merge")

    keys = {name: value for name, value in s3.env().items() if "KEY" in name}
    port, _ = cluster(keys | {"SALT": "paprika"}, allowed=["SALT", "PG*"])
    assert re.match(
        "on the executor .*PGPASSWORD is not set", site.fails("apply", "d", *on(port), exits=2)[1]
    )
    port, _ = cluster(keys | {"SALT": "paprika", "PGPASSWORD": real_servers.PASSWORD}, allowed=["*"])
    sent = []
    with Tap(port, rewrite=lambda piece: sent.append(piece) or piece, credentials=credentials(site)) as tap:
        assert site.apply(*on(tap.port)) == {"read": 2, "inserted": 2}
    orders = orders_in(b"".join(sent))
    assert len(orders) == 2 and all(options["aws_endpoint_url"] in order for order in orders)
    secrets = [*site.secrets, *keys.values(), "paprika"]
    secrets += [base64.b64encode(secret.encode()).decode() for secret in secrets]
    assert not [
        secret for secret in secrets if secret in "".join(orders) or secret.encode() in b"".join(sent)
    ]

    postgres.sql("INSERT INTO t VALUES (3, 2)")
    assert site.apply(*on(port)) == {"read": 3, "inserted": 1, "unchanged": 2}
    assert site.apply("--local") == {"read": 3, "unchanged": 3}


def test_a_url_without_a_password_gets_the_executors_only_if_that_is_allowed(site, postgres, cluster):
    postgres.sql("CREATE TABLE t (k int); INSERT INTO t VALUES (1)")
    site.define({"k": KEY}, {"database": postgres.url().replace(":${PW}", ""), "table": "t"})
    usual = {"PGPASSWORD": real_servers.PASSWORD}
    site.env |= usual
    assert "--allow-env PGPASSWORD" in site.fails("apply", "d", *on(cluster(usual)[0]), exits=2)[1]
    assert site.apply(*on(cluster(usual, allowed=usual)[0])) == {"read": 1, "inserted": 1}


def test_a_stores_keys_are_read_only_from_variables_that_are_allowed(site, s3, cluster):
    site.define({"k": KEY}, {"path": "../in"}, "append")
    site.write("in/1.csv", "k\n1\n")
    keys = {f"SHOP_{name}": value for name, value in s3.env().items() if "KEY" in name}
    options = {
        name.lower(): f"${{SHOP_{name}}}" if "KEY" in name else value for name, value in s3.env().items()
    }
    site.env = {name: value for name, value in site.env.items() if name not in s3.env()} | keys
    site.write("ingestia.yaml", {"lake": s3.url, "storage_options": options})
    assert site.fails("apply", "d", *on(cluster(keys)[0]), exits=2)[0] == "variable_not_allowed"
    assert not s3.names()
    assert site.apply(*on(cluster(keys, allowed=["SHOP_*"])[0])) == {"read": 1, "inserted": 1}


def test_an_executor_that_has_another_store_is_refused(site, s3, cluster):
    site.define({"k": KEY}, {"path": "../in"}, "append")
    site.write("in/1.csv", "k\n1\n")
    with Tap(s3.port, limit=0) as dead:
        port, executors = cluster(s3.env(dead.port))
        code, text = site.fails("apply", "d", "--lake", s3.url, *on(port))
    assert text.startswith("on the executor"), code
    assert not s3.names() and not any("step=Load" in executor.log.read_text() for executor in executors)
