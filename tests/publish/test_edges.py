"""`publish edges`: single, batched, and through the OpenLineage routes."""

import json
import shutil
import uuid

import pytest
from mock_edges import TENANT, Edges
from shop import CUSTOMERS, ORDERS, REVENUE, Shop, column

BOARD = "dashboard:Board, weekly"
ALL = sorted(
    [("customers", CUSTOMERS), ("orders", ORDERS), (CUSTOMERS, REVENUE), (ORDERS, REVENUE), (REVENUE, BOARD)]
)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def api(shop):
    with Edges() as server:
        yield shop.aim("edges", server)


def into(api, target):
    return [edge for edge in api.active() if edge["targetEntityFqn"] == target]


def jobs(api):
    return [event["job"]["name"] for event in api.events]


@pytest.mark.parametrize(("size", "singles", "batches"), [("100", 0, 1), ("2", 1, 2), ("1", 5, 0)])
def test_edges_arrive_with_their_columns(shop, api, size, singles, batches):
    shop.publish("--batch-size", size)
    assert (api.pairs(), len(api.sent("edges$")), len(api.sent("batch$"))) == (ALL, singles, batches)
    (read,) = into(api, ORDERS)
    assert read["targetEntityId"] == str(uuid.uuid5(uuid.UUID(TENANT), ORDERS))
    columns = {
        one["targetColumn"]: (one["sourceColumn"], one["transformation"]) for one in read["columnLineage"]
    }
    assert columns["order_id"] == ("Order No", "DIRECT_COPY")
    assert columns["tax"][0] == "amount" and "0.2" in columns["tax"][1]
    kinds = {edge["sourceEntityFqn"]: edge["lineageType"] for edge in into(api, REVENUE)}
    assert kinds == {CUSTOMERS: "DIRECT", ORDERS: "DERIVED"}
    assert into(api, BOARD)[0]["targetEntityType"] == "dashboard"


def test_a_changed_edge_replaces_the_old_one(shop, api):
    shop.publish()
    shop.orders["columns"]["note"] = column("string")
    api.fail("^DELETE", 403)
    shop.publish(exits=3)
    api.fail("^POST", 500)
    shop.publish(exits=3)
    shop.publish()
    assert api.pairs() == ALL
    assert "note" in json.dumps(into(api, ORDERS))


def test_a_batch_that_is_partly_taken_tells_why(shop, api):
    api.unwanted.add(ORDERS)
    failed = shop.publish(exits=3)
    assert [entity["reason"] for entity in failed.entities if entity["action"] == "failed"] == [
        "the server answered 422 Unprocessable Entity: the target is locked"
    ]
    api.unwanted.clear()
    assert len(shop.publish().names("created")) == 1
    assert api.pairs() == ALL


@pytest.mark.parametrize(("lands", "choice"), [(True, "accept"), (False, "resend")])
@pytest.mark.parametrize("mishap", ["timeout", "gateway", "crash"])
def test_an_edge_with_no_answer_waits_for_a_decision(shop, api, mishap, lands, choice):
    orders, words = f'POST .*"targetEntityFqn":"{ORDERS}"', ["--batch-size", "1", "--timeout", "2s"]
    if mishap == "crash":
        api.fail(orders, lands=lands, then=lambda: process.kill())
        process = shop.start("publish", "edges", "tables", *words)
        process.communicate(timeout=60)
    else:
        api.fail(orders, lands=lands, **{"timeout": {"then": api.hang}, "gateway": {"status": 504}}[mishap])
        assert shop.publish(*words, exits=3).codes == {"unconfirmed"}
    held = shop.publish(exits=3)
    assert (held.codes, held.status[ORDERS], len(api.active())) == ({"unconfirmed"}, "failed", 4 + lands)
    shop.publish("--unconfirmed", choice)
    assert (shop.publish().actions, api.pairs()) == ({"unchanged"}, ALL)


def test_two_publishers_at_once_post_each_edge_once(shop, api):
    api.fail("^POST", 201, lands=True, then=lambda: shop.publish(exits=3))
    shop.publish("--batch-size", "1")
    assert (shop.publish().actions, api.pairs()) == ({"unchanged"}, ALL)


def test_another_checkout_shares_the_notes(shop, api, tmp_path_factory):
    shop.publish(path="tables/revenue.json")
    other = Shop(tmp_path_factory.mktemp("other"))
    other.aim("edges", api)
    again = other.publish("--lake", str(shop.root / "lake"), path="tables/revenue.json")
    assert again.actions == {"unchanged"}
    del other.tables["revenue"]
    assert len(other.publish("--lake", str(shop.root / "lake"), "--prune").names("deleted")) == 3


def test_a_removed_table_is_deactivated_once_nothing_reads_it(shop, api):
    shop.publish()
    del shop.tables["revenue"]
    shop.orders.pop("source")
    shop.publish("--prune")
    assert api.pairs() == [("customers", CUSTOMERS)]
    (entity,) = api.sent("DELETE /v1/lineage/entity")
    assert str(uuid.uuid5(uuid.UUID(TENANT), REVENUE)) in entity.path
    shop.define("copy", {"id": column("bigint")}, {"write_mode": "overwrite"}, source={"table": CUSTOMERS})
    del shop.tables["customers"], shop.tables["orders"]
    shop.publish("--prune")
    assert api.pairs() == [(CUSTOMERS, "main.sales.copy")]


def test_an_id_of_the_catalog_is_used_and_never_deactivated(shop, api):
    theirs = str(uuid.uuid4())
    told = shop.publish("--entity-id", f"{REVENUE}={theirs}", "--entity-id", f"typo={theirs}")
    assert (told.codes, {edge["targetEntityId"] for edge in into(api, REVENUE)}) == (
        {"unknown_entity"},
        {theirs},
    )
    api.create({key: value for key, value in into(api, BOARD)[0].items() if key not in ("id", "active")})
    del shop.tables["revenue"]
    shop.publish("--prune")
    assert (len(into(api, BOARD)), into(api, REVENUE)) == (1, [])


def test_recheck_posts_what_the_server_has_lost(shop, api):
    shop.publish()
    del api.edges[into(api, ORDERS)[0]["id"]]
    assert shop.publish().actions == {"unchanged"}
    assert len(shop.publish("--recheck").names("created")) == 1
    assert api.pairs() == ALL


def test_an_event_goes_when_a_tables_lineage_changes(shop, api):
    shop.apply("tables/customers.json")
    shop.publish("--openlineage", "--namespace", "airflow")
    assert jobs(api) == [CUSTOMERS, ORDERS, REVENUE]
    assert [event.get("eventType") for event in api.events] == ["COMPLETE", None, None]
    assert {event["job"]["namespace"] for event in api.events} == {"airflow"}
    assert "total" in api.events[2]["outputs"][0]["facets"]["columnLineage"]["fields"]
    shop.apply()
    shop.orders["columns"]["note"] = column("string")
    shop.publish("--openlineage", env={"OPENLINEAGE_NAMESPACE": "airflow"})
    assert jobs(api)[3:] == [ORDERS]


def test_a_batch_of_events_that_is_partly_taken(shop, api):
    words = ["--openlineage", "--batch-size", "10"]
    api.unwanted.add(ORDERS)
    named = shop.publish(*words, exits=3)
    assert (named.names("failed"), named.codes) == ([ORDERS], {"publish_failed"})
    shop.publish(*words)
    assert jobs(api) == [CUSTOMERS, REVENUE, ORDERS]
    shutil.rmtree(named.publication["memory"])
    api.complaint = "an event is not allowed"
    vague = shop.publish(*words, exits=3)
    assert (len(vague.names("failed")), vague.codes) == (3, {"unconfirmed"})
