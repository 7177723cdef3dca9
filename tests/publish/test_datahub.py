"""`publish datahub`, by REST and through a file."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from mock_datahub import DataHub, conform
from shop import ORDERS, Shop, column, rule

# What `datahub ingest` does, without its call to the internet for a newer version.
INGEST = """
import json, sys
from datahub.ingestion.run.pipeline import Pipeline
pipeline = Pipeline.create(json.loads(sys.argv[1]), report_to=None)
pipeline.run()
pipeline.raise_from_status(raise_warnings=True)
"""


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def hub(shop):
    with DataHub() as server:
        yield shop.aim("datahub", server)


def fields(schema):
    return {field["fieldPath"]: field for field in schema["fields"]}


def written(shop, *flags):
    shop.run("publish", "datahub", "tables", "--out", "out.json", *flags)
    proposals = json.loads((shop.root / "out.json").read_text())
    for proposal in proposals:
        conform(proposal, proposal["aspect"]["json"])
    return [(one["entityUrn"], one["aspectName"], one["aspect"]["json"]) for one in proposals]


def test_datasets_and_lineage_arrive_in_order(shop, hub):
    shop.apply()
    shop.publish()
    orders, customers, files = hub.find("sales/orders"), hub.find("sales/customers"), hub.find("in/orders")
    path = f"{str(shop.root)[1:]}/lake/main/sales/orders"
    assert orders == f"urn:li:dataset:(urn:li:dataPlatform:delta-lake,{path},PROD)"
    order = ["status", "subTypes", "schemaMetadata", "upstreamLineage", "datasetProperties", "operation"]
    assert [aspect for urn, aspect in hub.order if urn == orders] == order
    assert hub.aspects[customers, "datasetProperties"]["description"] == "Kundinnen, größtenteils 🙂"
    schema = hub.aspects[orders, "schemaMetadata"]
    assert [fields(schema)[name]["nullable"] for name in ("order_id", "amount")] == [False, True]
    assert (schema["primaryKeys"], schema["foreignKeys"][0]["foreignDataset"]) == (["order_id"], customers)
    columns = hub.aspects[orders, "upstreamLineage"]["fineGrainedLineages"]
    (tax,) = (one for one in columns if one["downstreams"] == [f"urn:li:schemaField:({orders},tax)"])
    assert tax["upstreams"] == [f"urn:li:schemaField:({files},amount)"]
    upstreams = hub.aspect("serving/revenue", "upstreamLineage")["upstreams"]
    assert {upstream["dataset"] for upstream in upstreams} == {orders, customers}


def test_each_run_gives_its_results_once(shop, hub):
    shop.apply()
    shop.publish()
    shop.order("3,1,5,2024-03-01")
    shop.apply("tables/orders.json")
    assert [entity["kind"] for entity in shop.publish().entities if entity["action"] != "unchanged"] == [
        "run"
    ]
    results = [event["result"] for event in hub.events(hub.assertion("amount_positive"))]
    told = [(result["type"], result["unexpectedCount"], result["rowCount"]) for result in results]
    assert told == [("FAILURE", 1, 2), ("SUCCESS", 0, 1)]
    assert [event["operationType"] for event in hub.events(hub.find("sales/customers"))] == ["CUSTOM"]
    everything = dict(hub.series)
    hub.aspects.clear()
    hub.series.clear()
    shop.publish()
    assert hub.series == everything


def test_a_long_list_of_results_is_cut_into_batches(shop, hub):
    shop.customers["quality_rules"] = {f"r{at}": rule(f"id > {at}") for at in range(205)}
    shop.apply("tables/customers.json")
    shop.publish(path="tables/customers.json")
    assert sum(aspect == "assertionRunEvent" for _, aspect in hub.order) == 207


def test_names_are_escaped(shop, hub):
    shop.define_odd()
    shop.publish()
    odd = hub.find("sales/café%2C%28eu%29")
    assert {"unit.price", "größe[1]", "c11.city", "c12.n"} <= set(fields(hub.aspects[odd, "schemaMetadata"]))
    columns = hub.aspects[odd, "upstreamLineage"]["fineGrainedLineages"]
    assert any(one["upstreams"][0].endswith(",Net%2C %28€%29)") for one in columns)


def test_a_dataset_that_is_half_sent_is_sent_again(shop, hub):
    shop.publish()
    shop.orders["columns"]["amount"]["description"] = "Net."
    hub.fail("POST .*schemaMetadata", 422)
    assert shop.publish(exits=3).status[ORDERS] == "failed"
    hub.fail("^POST", 502)
    assert shop.publish().names("updated") == [hub.find("sales/orders")]
    assert fields(hub.aspect("sales/orders", "schemaMetadata"))["amount"]["description"] == "Net."


def test_owners_tags_and_sources_of_others_stay(shop, hub):
    shop.customers["table"]["owner"] = "crm"
    shop.publish()
    hub.aspect("sales/customers", "ownership")["owners"].append(
        {"owner": "urn:li:corpuser:bo", "type": "NONE"}
    )
    hub.aspect("sales/customers", "globalTags")["tags"].append({"tag": "urn:li:tag:theirs"})
    hub.aspect("in/customers", "schemaMetadata")["hash"] = "theirs"
    shop.customers["table"] |= {"owner": "ann@shop.example", "tags": []}
    shop.customers["columns"]["note"] = shop.orders["columns"]["note"] = column("string")
    assert shop.publish().names("updated", "source") == [hub.find("in/orders")]
    owners = [owner["owner"] for owner in hub.aspect("sales/customers", "ownership")["owners"]]
    assert owners == ["urn:li:corpuser:bo", "urn:li:corpuser:ann@shop.example"]
    assert hub.aspect("sales/customers", "globalTags") == {"tags": [{"tag": "urn:li:tag:theirs"}]}
    assert "note" in fields(hub.aspect("in/orders", "schemaMetadata"))


def test_each_tag_is_made_once(shop, hub):
    shop.customers["table"]["tags"] = shop.orders["table"]["tags"] = ["gold"]
    for _ in range(2):
        shop.publish()
    assert hub.aspects["urn:li:tag:gold", "tagKey"] == {"name": "gold"}
    assert hub.order.count(("urn:li:tag:gold", "tagKey")) == 1


def test_lineage_that_we_gave_is_taken_back(shop, hub):
    shop.define("bare", {"n": column("int")}).pop("source")
    shop.publish()
    del shop.orders["source"]
    shop.publish()
    assert hub.aspect("sales/orders", "upstreamLineage") == {"upstreams": []}
    assert hub.aspect("sales/bare", "upstreamLineage") is None


def test_prune_spares_what_others_wrote_and_can_be_undone(shop, hub):
    shop.define("taken", {"n": column("int")})
    shop.publish()
    hub.aspect("sales/taken", "datasetProperties")["customProperties"] = {}
    del shop.tables["taken"], shop.tables["revenue"]
    rules = shop.orders.pop("quality_rules")
    shop.publish("--prune")
    back = {hub.find("serving/revenue"), hub.assertion("amount_positive")}
    assert back <= hub.removed() and hub.find("sales/taken") not in hub.removed()
    shop.tables["revenue"], shop.orders["quality_rules"] = shop.revenue, rules
    shop.publish()
    assert not back & hub.removed()


def test_the_front_end_is_not_the_service(shop, hub):
    assert "/api/gms" in shop.publish("--url", f"{hub.url}/ui", exits=3).text


def test_the_environment_and_instances_are_in_the_urns(shop):
    erp = shop.define_stock()
    proposals = written(
        shop, "--env", "dev", "--platform-instance", "eu", "--source-instance", f"{erp}=plant"
    )
    root = str(shop.root)[1:]
    stock = f"urn:li:dataset:(urn:li:dataPlatform:delta-lake,eu.{root}/lake/main/sales/stock,DEV)"
    aspects = {name: value for urn, name, value in proposals if urn == stock}
    source = f"urn:li:dataset:(urn:li:dataPlatform:sqlite,plant.{root}/erp.db.stock.v2,DEV)"
    assert aspects["upstreamLineage"]["upstreams"][0]["dataset"] == source
    assert aspects["dataPlatformInstance"]["instance"].endswith(",eu)")


def test_every_file_holds_everything(shop):
    shop.apply()
    shop.run("publish", "datahub", "tables", "--out", "out.json", "--dry-run")
    assert not (shop.root / "out.json").exists()
    assert written(shop) == written(shop)
    del shop.tables["revenue"]
    assert not any(value == {"removed": True} for *_, value in written(shop))
    pruned = written(shop, "--prune")
    assert any("serving/revenue" in urn and value == {"removed": True} for urn, _, value in pruned)
    assert written(shop, "--prune") == pruned


def test_the_file_loads_into_datahub_lite(shop):
    shop.apply()
    shop.define_odd()
    proposals = written(shop)
    lite = {"type": "datahub-lite", "config": {"type": "sqlite", "config": {"file": "lite.db"}}}
    recipe = {"source": {"type": "file", "config": {"path": "out.json"}}, "sink": lite}
    env = {"HOME": str(shop.root), "DATAHUB_TELEMETRY_ENABLED": "false"}
    words = [sys.executable, "-c", INGEST, json.dumps(recipe)]
    done = subprocess.run(words, cwd=shop.root, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    with closing(sqlite3.connect(shop.root / "lite.db")) as db:
        rows = db.execute("SELECT urn, aspect_name, metadata FROM metadata_aspect_v2 WHERE version = 0")
        stored = {(urn, name): json.loads(value) for urn, name, value in rows}
    assert {(urn, name) for urn, name, _ in proposals} <= set(stored)
    assert "Kundinnen, größtenteils 🙂" in {value.get("description") for value in stored.values()}


def test_a_half_sent_change_that_is_taken_back_is_mended(shop, hub):
    shop.publish()
    shop.orders["columns"]["more"] = column("int")
    hub.fail("POST .*datasetProperties", 422)
    shop.publish(exits=3)
    assert "more" in fields(hub.aspect("sales/orders", "schemaMetadata"))
    del shop.orders["columns"]["more"]
    shop.publish()
    assert "more" not in fields(hub.aspect("sales/orders", "schemaMetadata"))


def test_a_table_whose_path_lacks_a_variable_keeps_its_lineage(shop, hub):
    shop.publish()
    before = hub.aspect("sales/orders", "upstreamLineage")
    shop.orders["source"] = {"path": "${UNSET}/*.csv"}
    assert shop.publish("--prune", exits=3).status[ORDERS] == "failed"
    assert before["upstreams"] and hub.aspect("sales/orders", "upstreamLineage") == before
