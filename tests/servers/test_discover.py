"""`discover` on real servers, and from there to a lake in a bucket."""

import real_servers
import yaml

SHOP = """
CREATE TABLE team (id int PRIMARY KEY, boss int, name varchar(20) NOT NULL UNIQUE);
CREATE TABLE person (id int PRIMARY KEY, team int NOT NULL, mentor int,
  FOREIGN KEY (team) REFERENCES team (id), FOREIGN KEY (mentor) REFERENCES person (id));
CREATE TABLE shift (day date, person int, PRIMARY KEY (day, person), FOREIGN KEY (person) REFERENCES person (id));
ALTER TABLE team ADD FOREIGN KEY (boss) REFERENCES person (id);
CREATE VIEW names AS SELECT name FROM team;
INSERT INTO team VALUES (1, NULL, 'a'); INSERT INTO person VALUES (1, 1, NULL), (2, 1, 1);
INSERT INTO shift VALUES ('2024-01-01', 2); UPDATE team SET boss = 1;
"""


def drafts(site):
    files = (site.root / "d").rglob("*.yaml")
    return {
        name: body
        for file in files
        for name, body in yaml.safe_load(file.read_text())["data_dictionary"].items()
    }


def statuses(answer):
    return {table["source"].rsplit(".")[-1]: table["status"] for table in answer["tables"]}


def test_from_a_url_to_a_lake_on_s3(site, database, s3):
    is_postgres = database.scheme == "postgres"
    comments = "COMMENT ON TABLE team IS 'Who: \"we\"'; COMMENT ON COLUMN team.boss IS 'A # b'"
    database.sql(
        SHOP
        + (
            comments
            if is_postgres
            else "ALTER TABLE team COMMENT 'Who: \"we\"', MODIFY boss int COMMENT 'A # b'"
        )
    )
    url = database.url().replace("${PW}", real_servers.PASSWORD.replace("#", "%23"))
    assert site.run("discover", url, "--out", "d")["diagnostics"][0]["code"] == "password_left_out"
    found = drafts(site)
    assert "w%23rd" not in str(site.files("d")) and sorted(found) == ["names", "person", "shift", "team"]
    team = found["team"]
    assert team["table"]["description"] == 'Who: "we"' and team["columns"]["boss"]["description"] == "A # b"
    assert team["columns"]["name"]["nullable"] is False and all(
        column["key"] for column in found["shift"]["columns"].values()
    )
    kinds = {
        name: sorted(
            (c["type"], *c["columns"], c.get("active", True)) for c in body.get("constraints", {}).values()
        )
        for name, body in found.items()
    }
    assert kinds["team"] == [("foreign_key", "boss", False), ("unique", "name", True)]
    assert kinds["person"] == [("foreign_key", "mentor", True), ("foreign_key", "team", True)]
    password = {"PGPASSWORD" if is_postgres else "MYSQL_PWD": real_servers.PASSWORD}
    tables = site.run("apply", "d", "--lake", s3.url, **password)["tables"]
    assert sum(table["rows"]["inserted"] for table in tables) == 5
    person = next(table["table"] for table in tables if table["table"].endswith("person")).replace(".", "/")
    assert site.select("id, mentor", person, s3.url, s3.options()) == [(1, None), (2, 1)]


def test_a_table_that_fails_does_not_stop_the_rest(site, postgres):
    postgres.sql("""CREATE SCHEMA "Odd Schema"; CREATE TABLE "Odd Schema"."Order.Lines" ("Line No" int PRIMARY KEY, _id int);
        CREATE TABLE closed (k int); REVOKE SELECT ON closed FROM reader;
        CREATE TABLE half (shown int, hidden int); REVOKE SELECT ON half FROM reader; GRANT SELECT (shown) ON half TO reader;
        CREATE TABLE parted (k int) PARTITION BY RANGE (k); CREATE TABLE part PARTITION OF parted DEFAULT;
        INSERT INTO "Odd Schema"."Order.Lines" VALUES (1, 2); INSERT INTO half VALUES (1, 2); INSERT INTO parted VALUES (1)""")
    answer = site.run("discover", postgres.url(), "--out", "d", exits=3)
    assert statuses(answer) == {
        "Lines": "created",
        "closed": "failed",
        "half": "created",
        "parted": "created",
    }
    assert [told["code"] for told in answer["diagnostics"]] == ["database_denied", "column_denied"]
    assert [table["rows"]["inserted"] for table in site.run("apply", "d")["tables"]] == [1, 1, 1]


def test_a_whole_server_by_a_named_connection(site, database):
    database.sql("CREATE TABLE a (k int); CREATE TABLE b (k int); INSERT INTO a VALUES (1)")
    connections = {"server": database.url().removesuffix(database.name), "one": database.url()}
    site.write("ingestia.yaml", {"profiles": {"live": {"connections": connections}}})
    narrowed = ("--profile", "live", "--include-database", f"^{database.name}$", "--exclude-table", "^B")
    assert statuses(site.run("discover", "server", "--out", "d", *narrowed)) == {"a": "created"}
    assert statuses(site.run("discover", "one", "--out", "d", "--profile", "live")) == {
        "a": "unchanged",
        "b": "created",
    }
    assert drafts(site)["b"]["source"]["database"] == "one"
    assert site.apply("--profile", "live") == {"read": 1, "inserted": 1}


def test_a_foreign_key_that_the_database_matches_loosely_only_warns(site, database):
    code = "us" if database.scheme != "postgres" else "US"
    database.sql(f"""CREATE TABLE land (code char(4) PRIMARY KEY); INSERT INTO land VALUES ('US');
        CREATE TABLE town (code varchar(4), FOREIGN KEY (code) REFERENCES land (code));
        INSERT INTO town VALUES ('{code}')""")
    site.run("discover", database.url(), "--out", "d")
    assert [table["rows"]["inserted"] for table in site.run("apply", "d")["tables"]] == [1, 1]
