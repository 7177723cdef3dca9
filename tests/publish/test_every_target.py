"""What all publishers promise, and the HTTP client that they share."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from mock_datahub import DataHub
from mock_edges import Edges
from mock_openmetadata import OpenMetadata
from mock_server import TOKEN
from shop import CUSTOMERS, ORDERS, REVENUE, SENSITIVE, VARIABLES, Shop, column

MOCKS = {"openmetadata": OpenMetadata, "datahub": DataHub, "edges": Edges}
WRITE = "^(PUT|POST) "


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture(params=MOCKS)
def server(request, shop):
    with MOCKS[request.param]() as server:
        yield shop.aim(request.param, server)


@pytest.fixture
def edges(shop):
    with Edges() as server:
        yield shop.aim("edges", server)


def test_a_dry_run_foretells_the_first_run_and_the_second_sends_nothing(shop, server):
    shop.apply()
    dry = shop.publish("--dry-run")
    assert server.take_writes() == []
    assert not Path(dry.publication["memory"]).exists()
    first = shop.publish()
    assert (first.entities, first.actions) == (dry.entities, {"created"})
    assert first.status == dict.fromkeys([CUSTOMERS, ORDERS, REVENUE], "published")
    sent = b"".join(request.raw for request in server.take_writes()).decode()
    assert "email" in sent
    assert not any(value in sent for value in SENSITIVE)
    notes = list(Path(first.publication["memory"]).iterdir())
    assert shop.publish().actions == {"unchanged"}
    assert server.take_writes() == []
    assert list(Path(first.publication["memory"]).iterdir()) == notes


def test_the_example_project_is_published(shop, server):
    example = str(Path(__file__).parents[2] / "dictionaries")
    assert shop.publish("--lake", "lake", path=example).actions == {"created"}
    assert shop.publish("--lake", "lake", "--prune", path=example).actions == {"unchanged"}


def test_odd_names_and_databases_are_taken_and_found_again(shop, server):
    shop.define_odd()
    shop.define_stock()
    assert shop.publish().actions == {"created"}
    assert shop.publish().actions == {"unchanged"}


def test_a_refusal_names_the_entity_and_the_next_run_completes(shop, server):
    server.fail(WRITE + '.*(serving.revenue|"revenue")', 400, f"no entry for {TOKEN}", times=99)
    failed = shop.publish(exits=3)
    assert failed.status == {CUSTOMERS: "published", ORDERS: "published", REVENUE: "failed"}
    for diagnostic in failed.diagnostics:
        assert "revenue" in diagnostic["message"]
        assert "400 Bad Request: no entry for ***" in diagnostic["message"]
    server.faults.clear()
    rest = shop.publish()
    assert rest.names("created") == sorted(failed.names("failed") + failed.names("blocked"))
    assert rest.status == {CUSTOMERS: "unchanged", ORDERS: "unchanged", REVENUE: "published"}


def test_only_prune_removes_and_only_below_its_paths(shop, server):
    shop.publish()
    server.take_writes()
    del shop.tables["revenue"]
    assert shop.publish("--prune", path="tables/orders.json").actions == {"unchanged"}
    assert shop.publish().status[REVENUE] == "stale"
    dry = shop.publish("--prune", "--dry-run")
    assert server.take_writes() == []
    pruned = shop.publish("--prune")
    assert (pruned.entities, pruned.status[REVENUE]) == (dry.entities, "pruned")
    assert pruned.names("deleted") and all("revenue" in name for name in pruned.names("deleted"))
    assert shop.publish("--prune").actions == {"unchanged"}


def test_a_moved_dictionary_or_another_scope_is_not_pruned(shop, server):
    shop.publish()
    (shop.root / "elsewhere").mkdir()
    shutil.move(shop.root / "tables/revenue.json", shop.root / "elsewhere")
    del shop.tables["revenue"]
    assert shop.publish("--prune").actions == {"unchanged"}
    shutil.rmtree(shop.root / "elsewhere")
    assert shop.publish("--prune", "--scope", "other").names("deleted") == []


def test_a_database_that_is_down_keeps_its_lineage(shop, server):
    shop.define_stock()
    shop.publish()
    server.take_writes()
    (shop.root / "erp.db").unlink()
    down = shop.publish("--prune", exits=3)
    assert (down.names("failed"), server.take_writes()) == (["main.sales.stock"], [])
    assert "--offline" in down.text
    shop.publish("--offline")


def test_a_wrong_token_or_a_dead_server_is_told_once(shop, server):
    url, token = VARIABLES[shop.target]
    refused = shop.publish("-vv", env={token: "wrong-token"}, exits=3)
    assert len(server.requests) == 1
    assert "401" in refused.text and "wrong-token" not in refused.text
    with Edges() as closed:
        pass
    dead = shop.publish("-vv", env={url: closed.url.replace("//", "//ann:hunter2@") + "?key=k3y9"}, exits=3)
    assert "cannot connect" in dead.text and "hunter2" not in dead.text and "k3y9" not in dead.text
    assert shop.publish().actions == {"created"}


def test_a_busy_server_is_asked_again(shop, server):
    server.fail(WRITE, 429, headers={"Retry-After": "0"})
    server.fail(WRITE, 503, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"})
    assert shop.publish().actions == {"created"}
    first, second, third, *_ = server.take_writes()
    assert first.raw == second.raw == third.raw


def test_a_pause_that_is_too_long_is_not_waited_for(shop, edges):
    edges.fail(WRITE, 429, headers={"Retry-After": "86400"})
    assert "asks for a pause of 86400 s" in shop.publish(exits=3).text
    assert len(edges.requests) == 1
    assert shop.publish().actions == {"created"}


def test_a_server_that_keeps_failing_is_given_up(shop, edges):
    edges.fail(WRITE, 503, times=99)
    failed = shop.publish("--batch-size", "1", exits=3)
    assert (len(edges.requests), len(failed.names("blocked"))) == (3, 2)


def test_a_redirect_is_followed_on_the_same_server_only(shop, edges):
    with Edges() as other:
        edges.fail(WRITE, 307, headers={"Location": f"{other.url}/v1/lineage/edges/batch"})
        assert f"redirects to {other.url}" in shop.publish(exits=3).text
        assert other.requests == []
    edges.fail(WRITE, 302, headers={"Location": "/v1/lineage/edges/batch"})
    shop.publish(exits=3)
    edges.fail(WRITE, 308, headers={"Location": "/v1/lineage/edges/batch?moved"})
    assert shop.publish().actions == {"created"}
    assert len(edges.sent("moved")) == 1


def test_a_signal_ends_it_after_the_request_under_way(shop, edges):
    def interrupt():
        process.send_signal(signal.SIGINT)

    edges.fail(WRITE, 429, headers={"Retry-After": "50"}, then=interrupt)
    process = shop.start("publish", "edges", "tables", "--batch-size", "1")
    assert "interrupted" in process.communicate(timeout=40)[1]
    assert (process.returncode, len(edges.requests)) == (3, 1)
    assert shop.publish().actions == {"created"}


@pytest.mark.parametrize(
    ("notes", "code"),
    [('{"format_version": 1, "no', "damaged_notes"), ('{"format_version": 2}', "newer_format")],
)
def test_unreadable_notes_stop_everything(shop, edges, notes, code):
    newest = max(Path(shop.publish().publication["memory"]).iterdir())
    assert json.loads(newest.read_text())["format_version"] == 1
    edges.take_writes()
    newest.write_text(notes)
    refused = shop.publish(exits=3)
    assert (refused.codes, refused.diagnostics[0]["file"], edges.take_writes()) == ({code}, str(newest), [])


def test_the_notes_follow_a_lake_that_has_only_containers(shop, edges):
    (shop.root / "ingestia.yaml").write_text("containers: {serving: gold, raw: bronze}\n")
    assert Path(shop.publish().publication["memory"]).parent == shop.root / "bronze/_ingestia/published"


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("openmetadata tables", "set OPENMETADATA_HOST"),
        ("openmetadata tables --url ann:hunter2@catalog", "starts with http://"),
        ("openmetadata tables --token t", "--token"),
        ("datahub tables --out out.json --env LIVE", "no environment `LIVE`"),
        ("datahub tables --out tables/orders.json", "it is a dictionary"),
        ("datahub tables --out out.json --offline --prune", "--offline"),
        ("edges tables --url URL --tenant acme", "the tenant is not a UUID"),
        ("edges tables --url URL --entity-id t=1", "the id of `t` is not a UUID"),
        ("edges tables --url URL --openlineage --prune", "--prune"),
        ("edges tables --url URL --timeout 0", "from 1s"),
    ],
)
def test_bad_usage_exits_2(shop, words, told):
    with Edges() as server:
        done = shop.run("publish", *words.replace("URL", server.url).split(), exits=2)
    assert told in done.stderr and "hunter2" not in done.stderr
    assert server.requests == []


def test_the_text_names_what_goes_wrong_or_away(shop, edges):
    shop.publish()
    del shop.revenue["table"]["consumers"]
    shop.define("new", {"n": column("int")})
    edges.unwanted.add("main.sales.new")
    done = shop.run("publish", "edges", "tables", exits=3)
    *lines, last = done.stdout.replace(str(shop.root), "").splitlines()
    assert lines == [
        "= main.sales.customers  unchanged  1 up to date",
        "✗ main.sales.new  failed  1 edge failed",
        "    failed    edge file:///in/new → main.sales.new",
        "= main.sales.orders  unchanged  1 up to date",
        "! main.serving.revenue  stale  2 up to date · 1 edge stale",
        "    stale     edge main.serving.revenue → dashboard:Board, weekly",
    ]
    assert last.startswith(f"{edges.url}: 4 unchanged, 1 stale, 1 failed in ")
    assert "the target is locked" in done.stderr
