"""Events as a loopback receiver gets them, passed through the models of `openlineage-python`."""

import enum
import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import threading
import types
import typing
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import attr
import pytest
from openlineage.client import facet_v2
from openlineage.client.event_v2 import RunEvent

BINARY = Path(os.environ["INGESTIA"]).resolve()
REPOSITORY = Path(__file__).parents[2]
MODULES = [module for module in vars(facet_v2).values() if isinstance(module, types.ModuleType)]
FACETS = {name: model for module in MODULES for name, model in vars(module).items() if name.endswith("Facet")}
KEY = "key-0123456789"


def build(model, value):
    """The model's own instance of some JSON. An unknown or missing key, or a wrong type, raises."""
    origin, arguments = typing.get_origin(model), typing.get_args(model)
    if origin in (types.UnionType, typing.Union):
        return build(arguments[0], value)
    if origin is list:
        return [build(arguments[0], item) for item in value]
    if origin is dict:
        return {key: build(arguments[1], item) for key, item in value.items()}
    if model is typing.Any:
        return value
    if issubclass(model, enum.Enum):
        return model(value)
    if not attr.has(model):
        assert type(value) is model
        return value
    value = dict(value)
    if schema := value.pop("_schemaURL", None):
        facet = FACETS[schema.rsplit("/", 1)[1]]
        # Its place in the event must be one for its kind, and its schema the file that the client names.
        assert issubclass(facet, model)
        assert schema.split("#")[0].rsplit("/", 1)[1] in facet._get_schema()
        model = facet
    elif schema := value.pop("schemaURL", None):
        assert schema == model._get_schema()
    hints = typing.get_type_hints(model)
    return model(**{key.lstrip("_"): build(hints[key], item) for key, item in value.items()})


class Receiver(ThreadingHTTPServer):
    """Keeps each request. `answer` gives the status of the nth, and may take its time."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.answer = [], lambda _: 201

    def events(self):
        return [build(RunEvent, event) for _, _, event in self.requests]

    def handle_error(self, request, client_address):
        """The sender may leave before a slow answer."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.requests.append((self.path, self.headers, json.loads(body)))
        said = json.dumps({"message": f"got {self.headers['Authorization']}"}).encode()
        self.send_response(self.server.answer(len(self.server.requests)))
        self.send_header("Content-Length", str(len(said)))
        self.end_headers()
        self.wfile.write(said)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ingestia(root, *args, exits=0, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OPENLINEAGE")}
    env = {**kept, "HOME": str(root), **variables}
    done = subprocess.run([BINARY, *args], cwd=root, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == exits, done.stderr
    return done.stdout + done.stderr


def define(root, name, columns=None, source=None, **table):
    (root / "rows.csv").write_text("n\n1\n")
    body = {
        "table": {"schema": "s", "write_mode": "overwrite", **table},
        "source": source or {"path": "rows.csv"},
        "columns": columns or {"n": {"data_type": "int"}},
    }
    (root / f"{name}.json").write_text(json.dumps({"data_dictionary": {name: body}}))


def test_the_example_projects_events_fit_the_models(tmp_path, receiver):
    for folder in ["dictionaries", "fixtures/nycflights13"]:
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    parent = "airflow/daily.load/019ca71e-0000-7000-8000-000000000001"
    args = ["apply", "dictionaries", "--as-of", "2013-02-11T00:00:00Z"]
    told = ingestia(tmp_path, *args, OPENLINEAGE_URL=receiver.url, OPENLINEAGE_PARENT_ID=parent)
    assert "lineage" not in told
    runs = {}
    for event in receiver.events():
        runs.setdefault((event.job.name, event.run.runId), []).append(event)
    assert {tuple(event.eventType.value for event in run) for run in runs.values()} == {("START", "COMPLETE")}
    ends = {job: run[1] for (job, _), run in runs.items()}
    daily = ends["main.reports.daily_departures"]
    (origin,) = daily.outputs[0].facets["columnLineage"].fields["longest_delay"].inputFields
    assert (origin.name, origin.field) == (ends["main.operations.flights"].outputs[0].name, "dep_delay")
    assert [(step.type, step.subtype) for step in origin.transformations] == [("DIRECT", "AGGREGATION")]
    assert daily.run.facets["parent"].job.name == "daily.load"
    assert daily.run.facets["nominalTime"].nominalStartTime.startswith("2013-02-11T00:00:00")
    (tested,) = ends["main.operations.flights.quality"].inputs
    results = {one.name: one.success for one in tested.inputFacets["dataQualityAssertions"].assertions}
    assert results["known_destination"] is False
    assert results["key"] is True


def test_a_failure_a_database_and_nested_columns_fit_the_models(tmp_path, receiver):
    with closing(sqlite3.connect(tmp_path / "a shop.db")) as database:
        database.execute("""CREATE TABLE "é, (1)" AS SELECT 'x' AS n""")
    columns = {
        "n": {"data_type": "int", "tags": ["pii"], "description": "A number."},
        "pair": {"data_type": "struct<a:int>", "transform_expr": "named_struct('a', n)"},
    }
    define(tmp_path, "t", columns, {"database": "sqlite://a shop.db", "query": 'SELECT n FROM "é, (1)"'})
    ingestia(tmp_path, "apply", ".", exits=1, OPENLINEAGE_URL=receiver.url)
    failed = receiver.events()[1]
    assert failed.eventType.value == "FAIL"
    assert "type:n" in failed.run.facets["errorMessage"].message
    assert [(one.namespace, one.name) for one in failed.inputs] == [
        (f"sqlite://{tmp_path}/a shop.db", "é, (1)")
    ]
    assert failed.outputs[0].facets["schema"].fields[1].fields[0].name == "a"


def test_the_models_refuse_a_wrong_event(tmp_path, receiver):
    define(tmp_path, "t")
    ingestia(tmp_path, "apply", ".", OPENLINEAGE_URL=receiver.url)
    text = json.dumps(receiver.requests[1][2])
    for right, wrong in [("rowCount", "rows"), ('"outputFacets"', '"facets"'), ('"runId": "', '"runId": "x')]:
        with pytest.raises((AssertionError, KeyError, ValueError)):
            build(RunEvent, json.loads(text.replace(right, wrong)))


@pytest.mark.parametrize("way", ["variables", "nested variables", "file", "project"])
def test_each_way_of_setting_reaches_the_server(tmp_path, receiver, way):
    define(tmp_path, "t")
    url, variables = f"{receiver.url}/base", {"SECRET": KEY}
    if way == "variables":
        variables |= {"OPENLINEAGE_URL": url, "OPENLINEAGE_ENDPOINT": "/v1/x", "OPENLINEAGE_API_KEY": KEY}
    elif way == "nested variables":
        settings = {
            "TYPE": "http",
            "URL": url,
            "ENDPOINT": "v1/x",
            "AUTH__TYPE": "api_key",
            "AUTH__API_KEY": KEY,
        }
        variables |= {f"OPENLINEAGE__TRANSPORT__{name}": value for name, value in settings.items()}
        variables["OPENLINEAGE_URL"] = f"{receiver.url}/outranked"
    elif way == "file":
        http = {"type": "http", "url": url, "endpoint": "v1/x", "compression": "gzip", "timeout": 30}
        http |= {"auth": {"type": "api_key", "apiKey": KEY}, "custom_headers": {"X-Tenant-ID": 7}}
        config = {"transport": {"type": "composite", "transports": {"main": http}}}
        (tmp_path / "openlineage.yml").write_text(json.dumps(config))
    else:
        own = {"url": f"{url}/v1/x", "endpoint": "v1/x", "api_key": "${SECRET}", "gzip": True}
        (tmp_path / "ingestia.yaml").write_text(
            json.dumps({"lineage": own | {"headers": {"X-Tenant-ID": 7}}})
        )
    assert KEY not in ingestia(tmp_path, "apply", "t.json", "-vv", **variables)
    assert [event.eventType.value for event in receiver.events()] == ["START", "COMPLETE"]
    for path, headers, event in receiver.requests:
        assert (path, headers["Content-Type"]) == ("/base/v1/x", "application/json")
        assert headers["Authorization"] == f"Bearer {KEY}"
        extras = ("gzip", "7") if way in ("file", "project") else (None, None)
        assert (headers["Content-Encoding"], headers["X-Tenant-ID"]) == extras
        assert KEY not in json.dumps(event)


def test_the_names_of_javas_client_are_taken(tmp_path, receiver):
    define(tmp_path, "t")
    http = {"type": "http", "url": receiver.url, "endpoint": "x", "timeoutInMillis": 30_000}
    http |= {"headers": {"X-Tenant-ID": 7}, "urlParams": {"code": "a&b"}}
    (tmp_path / "openlineage.yml").write_text(json.dumps({"transport": http}))
    ingestia(tmp_path, "apply", "t.json")
    assert {(path, headers["X-Tenant-ID"]) for path, headers, _ in receiver.requests} == {
        ("/x?code=a%26b", "7")
    }


def test_a_passing_fault_is_retried_and_a_refusal_loses_one_event(tmp_path, receiver):
    for name in "tu":
        define(tmp_path, name)
    receiver.answer = lambda nth: {1: 503, 3: 401}.get(nth, 201)
    told = ingestia(tmp_path, "apply", ".", "--jobs=1", OPENLINEAGE_URL=receiver.url, OPENLINEAGE_API_KEY=KEY)
    kinds = [event.eventType.value for event in receiver.events()]
    assert kinds == ["START", "START", "COMPLETE", "START", "COMPLETE"]
    assert "1 of 4 lineage events did not reach" in told
    assert "401" in told
    assert KEY not in told


def test_a_slow_receiver_is_not_waited_for_table_by_table(tmp_path, receiver):
    for number in range(20):
        define(tmp_path, f"t{number}")
    # Each event is answered within its timeout, but all forty would take 40 s.
    receiver.answer = lambda _: threading.Event().wait(1) or 201
    told = ingestia(
        tmp_path, "apply", ".", OPENLINEAGE_URL=receiver.url, OPENLINEAGE__TRANSPORT__TIMEOUT="1.5"
    )
    assert "20 applied" in told
    assert "of 40 lineage events did not reach" in told
    assert len(receiver.requests) < 40


def test_an_interrupted_run_is_aborted(tmp_path, receiver):
    define(tmp_path, "t", source={"path": "-"})
    started = threading.Event()
    receiver.answer = lambda _: started.set() or 201
    env = {"HOME": str(tmp_path), "OPENLINEAGE_URL": receiver.url}
    with subprocess.Popen([BINARY, "apply", "."], cwd=tmp_path, env=env, stdin=subprocess.PIPE) as run:
        assert started.wait(60)
        run.terminate()
        run.wait(60)
    assert [(event.eventType.value, event.inputs) for event in receiver.events()] == [
        ("START", []),
        ("ABORT", []),
    ]
