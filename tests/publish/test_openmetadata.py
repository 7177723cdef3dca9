"""`publish openmetadata`."""

import shutil

import pytest
from mock_openmetadata import OpenMetadata
from shop import QUERY, Shop, column

CUSTOMERS, ORDERS, REVENUE = (
    "lake.main.sales.customers",
    "lake.main.sales.orders",
    "lake.main.serving.revenue",
)
POSITIVE = f"{ORDERS}.amount.amount_positive"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def catalog(shop):
    with OpenMetadata() as server:
        yield shop.aim("openmetadata", server)


def keys(table):
    return {
        key["constraintType"]: key.get("referredColumns", key["columns"]) for key in table["tableConstraints"]
    }


def lineage(details):
    return {column["toColumn"].rsplit(".", 1)[1]: column for column in details["columnsLineage"]}


def grades(catalog, case):
    return [(result["testCaseStatus"], result.get("failedRows")) for result in catalog.results[case]]


def test_tables_constraints_and_lineage_arrive(shop, catalog):
    shop.orders["constraints"]["known_customer"]["reference"]["columns"] = ["ID"]
    shop.publish("--url", f"{catalog.url}/api/")
    orders = catalog.tables[ORDERS]
    assert keys(orders) == {"PRIMARY_KEY": ["order_id"], "FOREIGN_KEY": [f"{CUSTOMERS}.id"]}
    assert orders["tablePartition"]["columns"][0]["columnName"] == "_partition_placed"
    assert orders["locationPath"] == f"file://{shop.root}/lake/main/sales/orders"
    amount = catalog.column(ORDERS, "amount")
    assert [amount[key] for key in ("dataType", "precision", "scale", "description")] == [
        "DECIMAL",
        18,
        2,
        "Gross.",
    ]
    labels = catalog.column(CUSTOMERS, "email")["tags"]
    assert [label["tagFQN"] for label in labels] == ["Ingestia.pii", "Ingestia.sensitive"]
    (files,) = (fqn for fqn in catalog.tables if "in/orders" in fqn)
    read = lineage(catalog.edge(files, ORDERS))
    assert read["order_id"]["fromColumns"] == [f"{files}.Order No"]
    assert (read["tax"]["fromColumns"], "0.2" in read["tax"]["function"]) == ([f"{files}.amount"], True)
    summed = catalog.edge(ORDERS, REVENUE)
    assert lineage(summed)["total"]["fromColumns"] == [f"{ORDERS}.amount"]
    assert summed["sqlQuery"].lower().split() == QUERY.lower().split()


def test_names_are_escaped_and_a_table_may_refer_to_itself(shop, catalog):
    shop.define_odd()
    shop.publish("--service", "lake.eu")
    odd = '"lake.eu".main.sales.café,(eu)'
    assert keys(catalog.tables[odd])["FOREIGN_KEY"] == [f"{odd}.id"]
    escaped = "a__reserved__arrow__b__reserved__colon____reserved__quote__c__reserved__quote__"
    names = [column["name"] for column in catalog.tables[odd]["columns"]]
    assert names[2:6] == ["unit.price", "größe[1]", escaped, "x|y"]
    assert f'{odd}."unit.price"."r0, (v1.2) __reserved__arrow__ é"' in catalog.cases
    # No link can name the column `x|y`, so its test is the table's.
    assert f'{odd}."r3, (v1.2) __reserved__arrow__ é"' in catalog.cases


def test_only_a_key_that_holds_is_a_constraint(shop, catalog):
    shop.customers["table"]["write_mode"] = "scd2"
    shop.customers["columns"]["changed"] = column("timestamp", delta_column=True)
    shop.orders["constraints"] = {"once": {"type": "unique", "columns": ["amount"], "severity": "WARN"}}
    shop.publish()
    assert keys(catalog.tables[CUSTOMERS]) == {"PRIMARY_KEY": ["id", "_valid_from"]}
    assert keys(catalog.tables[ORDERS]) == {"PRIMARY_KEY": ["order_id"]}
    del shop.orders["columns"]["Order No"]["key"]
    shop.publish()
    assert keys(catalog.tables[ORDERS]) == {}


def test_each_run_gives_its_results_once_and_in_order(shop, catalog):
    shop.apply()
    shop.order("3,1,5,2024-03-01", "4,1,five,2024-03-01")
    shop.apply()
    catalog.fail("POST .*amount_positive", lands=True)
    assert len(shop.publish(exits=3).names("blocked")) == 1
    assert len(shop.publish().names("created")) == 1
    assert grades(catalog, POSITIVE) == [("Failed", 1), ("Success", 0)]
    shop.drop("orders", "other,columns\n1,2\n")
    shop.apply(exits=1)
    shop.publish()
    assert len(catalog.results[POSITIVE]) == 2
    assert grades(catalog, f"{ORDERS}.valid_rows") == [("Success", 0), ("Failed", 1), ("Aborted", None)]


def test_runs_limits_the_results(shop, catalog):
    shop.apply()
    shop.order("3,1,5,2024-03-01")
    shop.apply()
    shop.publish("--runs", "0")
    assert catalog.results == {}
    shop.publish("--runs", "1")
    assert grades(catalog, POSITIVE) == [("Success", 0)]


@pytest.mark.parametrize("by_bot", [True, False])
def test_our_descriptions_change_and_peoples_stay(shop, catalog, by_bot):
    catalog.by_bot = by_bot
    shop.publish()
    catalog.column(ORDERS, "amount")["description"] = "With tax, says Finance."
    catalog.column(ORDERS, "placed")["description"] = "In UTC."
    shop.orders["table"]["description"] = "New."
    shop.orders["columns"]["amount"]["description"] = "Net."
    shop.orders["quality_rules"]["amount_positive"]["description"] = "Still none."
    del shop.customers["columns"]["name"]["description"]
    changed = shop.publish()
    assert (changed.names("updated"), changed.codes) == ([CUSTOMERS, ORDERS, POSITIVE], {"edit_kept"})
    assert (catalog.tables[ORDERS]["description"], catalog.cases[POSITIVE]["description"]) == (
        "New.",
        "Still none.",
    )
    assert catalog.column(ORDERS, "amount")["description"] == "With tax, says Finance."
    assert not catalog.column(CUSTOMERS, "name").get("description")
    assert shop.publish().actions == {"unchanged"}
    assert shop.publish("--overwrite-edits").names("updated") == [ORDERS]
    assert [catalog.column(ORDERS, name)["description"] for name in ("amount", "placed")] == [
        "Net.",
        "In UTC.",
    ]
    assert shop.publish("--overwrite-edits").actions == {"unchanged"}


def test_the_hash_is_stored_only_with_the_last_write(shop, catalog):
    shop.publish()
    shop.orders["table"]["description"] = "New."
    catalog.fail("^PATCH", 403)
    assert shop.publish(exits=3).names("failed") == [ORDERS]
    catalog.fail("^PATCH", lands=True)
    assert shop.publish().names("updated") == [ORDERS]
    assert catalog.tables[ORDERS]["description"] == "New."


def test_an_update_keeps_what_stewards_set_and_an_inherited_owner_is_no_edit(shop, catalog):
    shop.publish()
    theirs = {"retentionPeriod": "P30D", "sourceUrl": "https://wiki.example/orders"}
    catalog.tables[ORDERS] |= theirs | {"owners": [{"id": "schema's", "type": "team", "inherited": True}]}
    catalog.column(ORDERS, "amount")["displayName"] = "Amount"
    finance = catalog.add("teams", "finance", teamType="Group")
    shop.orders["table"]["owner"], shop.orders["columns"]["note"] = "finance", column("string")
    assert shop.publish().codes == set()
    orders = catalog.tables[ORDERS]
    assert orders.items() >= theirs.items() and orders["owners"] == [{"id": finance["id"], "type": "team"}]
    assert catalog.column(ORDERS, "amount")["displayName"] == "Amount" and catalog.column(ORDERS, "note")


def test_owners_are_looked_up_and_only_our_tags_go(shop, catalog):
    shop.orders["table"]["owner"], shop.customers["table"]["owner"] = "finance", "ann.lee@shop.example"
    ann = catalog.add("users", '"ann.lee"', email="ann.lee@shop.example")
    assert shop.publish().codes == {"unknown_owner"}
    assert catalog.tables[CUSTOMERS]["owners"] == [{"id": ann["id"], "type": "user"}]
    finance = catalog.add("teams", "finance", teamType="Group")
    catalog.tables[CUSTOMERS]["tags"].append({"tagFQN": "Tier.Tier1", "labelType": "Manual"})
    shop.customers["table"] |= {"tags": ["silver"], "owner": "finance"}
    assert shop.publish().codes == set()
    assert [catalog.tables[fqn]["owners"][0]["id"] for fqn in (CUSTOMERS, ORDERS)] == [finance["id"]] * 2
    assert [label["tagFQN"] for label in catalog.tables[CUSTOMERS]["tags"]] == [
        "Tier.Tier1",
        "Ingestia.silver",
    ]


def test_a_service_and_a_source_that_exist_are_left_alone(shop, catalog):
    namespace, stock = shop.define_stock(), 'erp.default.main."stock.v2"'
    catalog.add("services/databaseServices", "erp", connection="theirs")
    catalog.add("tables", stock, columns=[{"name": "SKU", "dataType": "TEXT"}])
    told = shop.publish("--source-service", f"{namespace}=erp", "--source-service", "mysql://typo:3306=x")
    assert told.codes == {"unknown_column", "unknown_source"}
    assert not any(request.body.get("name") in ("erp", "stock.v2") for request in catalog.take_writes())
    (read,) = catalog.edge(stock, "lake.main.sales.stock")["columnsLineage"]
    assert read["fromColumns"] == [f"{stock}.SKU"]


def test_database_tables_are_named_as_the_connectors_name_them(shop, catalog):
    port = catalog.http.server_port
    for engine, table in [("postgres", 'public."a.b"'), ("mysql", "items")]:
        source = {"database": f"{engine}://ann:${{PASSWORD}}@127.0.0.1:{port}/shop", "table": table}
        shop.define(engine, {"n": column("int")}, {"write_mode": "overwrite"}, source=source)
    sources = shop.publish("--offline", env={"PASSWORD": "hunter2"}).names("created", "source")
    assert sources[2:] == [
        f"mysql_127_0_0_1_{port}.default.shop.items",
        f'postgres_127_0_0_1_{port}.shop.public."a.b"',
    ]
    assert not any(b"hunter2" in request.raw for request in catalog.requests)


def test_a_table_outside_the_paths_gets_a_stand_in(shop, catalog):
    assert shop.publish(path="tables/revenue.json").names("created", "source") == [CUSTOMERS, ORDERS]
    assert shop.publish().names("updated") == [CUSTOMERS, ORDERS]
    shop.orders["columns"]["note"] = column("string")
    dry = shop.publish("--dry-run")
    assert [entity["kind"] for entity in dry.entities if entity["action"] == "updated"] == [
        "source",
        "table",
        "edge",
    ]
    assert shop.publish().entities == dry.entities
    assert shop.publish(path="tables/revenue.json").actions == {"unchanged"}


def test_an_edge_keeps_what_people_added(shop, catalog):
    shop.revenue["columns"]["label"] = column("string", transform_expr="upper(name)")
    shop.publish()
    edge = catalog.edge(CUSTOMERS, REVENUE)
    edge["description"] = "Checked."
    edge["columnsLineage"].append({"fromColumns": [f"{CUSTOMERS}.id"], "toColumn": f"{REVENUE}.total"})
    assert shop.publish().actions == {"unchanged"}
    shop.revenue["columns"]["label"]["transform_expr"] = "'none'"
    shop.publish()
    edge = catalog.edge(CUSTOMERS, REVENUE)
    assert (edge["description"], set(lineage(edge))) == ("Checked.", {"name", "total"})


def test_prune_pages_spares_what_others_wrote_and_can_be_undone(shop, catalog):
    for name in ("x", "y", "z"):
        shop.define(name, {"n": column("int")})
    shop.publish()
    catalog.add("tables", "lake.main.sales.theirs", columns=[])
    catalog.tables["lake.main.sales.y"]["sourceHash"] = "another tool's"
    before, everything = catalog.alive("tables"), dict(shop.tables)
    del shop.tables["y"], shop.tables["z"], shop.orders["quality_rules"]
    pruned = shop.publish("--prune")
    assert before - catalog.alive("tables") == {"lake.main.sales.z"}
    assert (pruned.names("stale"), len(catalog.sent(r"GET /api/v1/tables\?"))) == (["lake.main.sales.y"], 3)
    assert (catalog.cases[POSITIVE]["deleted"], len(catalog.edges)) == (True, 5)
    shop.tables = everything
    shop.publish()
    assert (catalog.alive("tables"), len(catalog.edges)) == (before, 7)
    assert "lake.main.sales.z.valid_rows" in catalog.alive("dataQuality/testCases")


def test_lost_notes_cost_no_writes(shop, catalog):
    shutil.rmtree(shop.publish().publication["memory"])
    assert shop.publish().actions == {"unchanged"}
    shop.orders["table"]["description"] = "New."
    shop.publish()
    assert catalog.tables[ORDERS]["description"] == "New."


def test_another_kind_of_server_or_a_deleted_schema_is_told(shop, catalog):
    assert "does not answer as OpenMetadata" in shop.publish("--url", f"{catalog.url}/ui", exits=3).text
    catalog.add("databaseSchemas", "lake.main.serving", deleted=True)
    failed = shop.publish(exits=3)
    assert (failed.names("failed"), failed.status["main.serving.revenue"]) == (
        ["lake.main.serving"],
        "blocked",
    )
