"""The names that a run's lineage events give to the tables of real databases and buckets."""

import json


def completed(site):
    """The first table's COMPLETE event."""
    site.write("ingestia.yaml", {"lineage": {"file": "events.jsonl"}})
    assert site.run("apply", "d")["diagnostics"] == []
    text = (site.root / "events.jsonl").read_text()
    assert not [secret for secret in site.secrets if secret in text]
    return json.loads(text.splitlines()[1])


def names(datasets):
    return [(dataset["namespace"], dataset["name"]) for dataset in datasets]


def test_postgres_tells_the_schema_and_the_columns_behind_a_query(site, postgres):
    postgres.sql('CREATE TABLE orders AS SELECT 1 k; CREATE TABLE "Items" AS SELECT 1 k, 2 n')
    query = 'WITH r AS (SELECT * FROM ORDERS) SELECT N FROM r JOIN "Items" USING (k)'
    site.define({"n": "int"}, {"database": postgres.url(), "query": query})
    event, server = completed(site), f"postgres://127.0.0.1:{postgres.port}"
    expected = [(server, f"{postgres.name}.public.{table}") for table in ["Items", "orders"]]
    assert names(event["inputs"]) == expected
    assert names(event["outputs"][0]["facets"]["columnLineage"]["fields"]["n"]["inputFields"]) == expected[:1]


def test_a_table_is_named_as_the_run_found_it(site, database):
    quote, schema = ('"', ".public") if database.scheme.startswith("postgres") else ("`", "")
    database.sql(f"CREATE TABLE {quote}Items{quote} AS SELECT 2 AS n")
    site.define({"N": "int"}, {"database": database.url(), "table": "Items"})
    (origin,) = completed(site)["outputs"][0]["facets"]["columnLineage"]["fields"]["N"]["inputFields"]
    assert (origin["name"], origin["field"]) == (f"{database.name}{schema}.Items", "n")


def test_a_table_in_a_bucket_is_named_by_its_key(site, s3):
    site.write("in/a.csv", "n\n1\n")
    site.env["INGESTIA_LAKE"] = f"s3://{s3.name}/lake/"
    site.define({"n": "int"}, {"path": "../in"})
    assert names(completed(site)["outputs"]) == [(f"s3://{s3.name}", "lake/main/s/t")]
