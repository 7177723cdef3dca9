"""Databases that are written and altered while they are read, with default settings."""

import concurrent.futures
import random
import signal
import time

import pytest
import real_servers
import yaml
from wiretap import Tap

KEY = ("int", {"key": True})
SLEEP = {"postgres": "SELECT pg_sleep({})", "mysql": "DO sleep({})"}
CLOCK = {"postgres": ("timestamptz", "now()"), "mysql": ("timestamp(6)", "now(6)")}


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def queries(database, word):
    if database.scheme == "postgres":
        running = (
            "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader' AND state = 'active' AND query"
        )
    else:
        running = "SELECT count(*) FROM information_schema.processlist WHERE user = 'reader' AND info"
    return int(database.sql(f"{running} LIKE '%{word}%'"))


def insist(database, text):
    """As an application would, it tries again after a deadlock."""
    try:
        database.sql(text)
    except AssertionError as failure:
        if "deadlock" not in str(failure).lower():
            raise
        insist(database, text)


def clerk(database, number, seed):
    """Its own buyers, sales and amendments, in transactions of which a few are long."""
    rng, now = random.Random(seed), CLOCK[database.scheme][1]
    for turn in range(25):
        k, pause = number * 1000 + turn, 1.5 if rng.random() < 0.06 else rng.uniform(0.005, 0.2)
        script = [
            "BEGIN",
            f"INSERT INTO buyer (k, email, at) VALUES ({k}, 'b{k}@example.com', {now})",
            f"INSERT INTO sale (buyer, amount) VALUES ({k}, {rng.randrange(100)})",
            SLEEP[database.scheme].format(pause),
            f"UPDATE buyer SET email = 'c{k}@example.com', at = {now} WHERE k = {k - rng.randint(0, turn)}",
            "COMMIT" if rng.random() < 0.9 else "ROLLBACK",
        ]
        insist(database, ";".join(script))


def administrator(database):
    widen = "ALTER amount TYPE bigint" if database.scheme == "postgres" else "MODIFY amount bigint"
    for statement in [f"ALTER TABLE sale {widen}", "ALTER TABLE buyer ADD tier int NOT NULL DEFAULT 3"]:
        time.sleep(1)
        insist(database, statement)


@pytest.mark.parametrize("severity", ["WARN", "QUARANTINE"])
def test_every_committed_row_arrives_with_its_present_values(site, database, severity):
    serial = "serial" if database.scheme == "postgres" else "int AUTO_INCREMENT"
    database.sql(f"""CREATE TABLE buyer (k int PRIMARY KEY, email varchar(40) UNIQUE, at {CLOCK[database.scheme][0]} NOT NULL);
        CREATE TABLE sale (k {serial} PRIMARY KEY, buyer int, amount int, FOREIGN KEY (buyer) REFERENCES buyer (k))""")
    site.run("discover", database.url(), "--out", "d")
    for file in (site.root / "d").rglob("*.yaml"):
        text = yaml.safe_load(file.read_text())
        ((name, body),) = text["data_dictionary"].items()
        body["table"] = {key: value for key, value in body["table"].items() if key != "allow_empty"}
        body["table"]["write_mode"] = "merge"
        body["columns"]["at" if name == "buyer" else "k"]["delta_column"] = True
        if name == "buyer":
            body["columns"]["tier"] = {"data_type": "int", "optional": True}
        else:
            (reference,) = body["constraints"].values()
            assert reference["severity"] == "WARN"
            reference["severity"] = severity
        file.write_text(yaml.safe_dump(text, sort_keys=False))

    runs = 0
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(clerk, database, number, f"{severity}{number}") for number in range(1, 5)]
        writers.append(pool.submit(administrator, database))
        while not all(writer.done() for writer in writers):
            site.run("apply", "d")
            runs += 1
        [writer.result() for writer in writers]
    tables = [table["table"].replace(".", "/") for table in site.run("apply", "d")["tables"]]
    assert runs > 2
    for table, columns in zip(tables, ["k, email, tier", "k, buyer, amount"], strict=True):
        present = database.sql(f"SELECT concat_ws(' ', {columns}) FROM {table.split('/')[-1]} ORDER BY k")
        assert [" ".join(map(str, row)) for row in site.select(columns, table)] == present.splitlines()
        if (site.root / f"lake/{table}_quarantine/_delta_log").exists():
            assert set(site.select("_status", f"{table}_quarantine")) <= {("released",)}


@pytest.mark.parametrize("shows_transactions", [True, False])
def test_the_watermark_waits_for_a_transaction_that_outlasts_the_overlap(site, database, shows_transactions):
    database.sql("CREATE TABLE o (k int PRIMARY KEY); INSERT INTO o VALUES (1)")
    if database.scheme == "mysql":
        database.sql("GRANT PROCESS ON *.* TO reader" if shows_transactions else "DO 1")
    site.define(
        {"k": ("int", {"key": True, "delta_column": True})},
        {"database": database.url(), "table": "o"},
        "append",
    )
    with database.transaction("INSERT INTO o VALUES (2)"):
        database.sql("INSERT INTO o VALUES (50000)")
        assert site.apply()["inserted"] == 2
        database.sql("INSERT INTO o VALUES (90000)")
        assert site.apply()["inserted"] == 1
    time.sleep(0.2)  # InnoDB keeps its list of transactions for a tenth of a second.
    assert site.apply()["inserted"] == 1
    if database.scheme == "mysql":
        database.sql("REVOKE PROCESS ON *.* FROM reader" if shows_transactions else "DO 1")
    assert site.apply()["read"] == (1 if shows_transactions or database.scheme == "postgres" else 4)


def test_a_transaction_that_has_written_nothing_yet_holds_a_time_back(site, postgres):
    postgres.sql("CREATE TABLE o (k int, at timestamptz); INSERT INTO o VALUES (1, '2024-01-01')")
    site.define(
        {"k": KEY, "at": ("timestamp", {"delta_column": True})},
        {"database": postgres.url(), "table": "o"},
        "merge",
    )
    site.apply()
    with postgres.transaction("SELECT 1"):
        postgres.sql("INSERT INTO o VALUES (3, '2024-03-01')")
        site.apply()
        postgres.sql("INSERT INTO o VALUES (2, '2024-02-01')")
    site.apply()
    assert site.select("k") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("source", [{"table": "o"}, {"table": "v"}, {"query": "SELECT k FROM o"}])
@pytest.mark.parametrize(
    "change", ["TRUNCATE part; INSERT INTO o VALUES (1)", "ALTER TABLE o ALTER x TYPE bigint"]
)
def test_a_read_that_waits_for_a_migration_is_whole(site, postgres, source, change):
    postgres.sql("""CREATE TABLE o (k int, x int) PARTITION BY RANGE (k); CREATE TABLE part PARTITION OF o DEFAULT;
        CREATE VIEW v AS SELECT k FROM o; INSERT INTO o VALUES (1)""")
    site.define({"k": "int"}, {"database": postgres.url(), **source}, allow_empty=True)
    with postgres.transaction(change):
        run = site.start("apply", "d")
        until(lambda: postgres.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0")
    site.finish(run)
    assert site.select("k") == [(1,)]


def test_a_table_that_is_swapped_while_a_function_waits_for_it_fails_the_read(site, postgres):
    postgres.sql("""CREATE TABLE o (k int); CREATE TABLE fresh (k int); INSERT INTO o VALUES (1);
        CREATE FUNCTION f() RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT k FROM o; END $$""")
    site.define({"k": "int"}, {"database": postgres.url(), "query": "SELECT f() AS k"}, allow_empty=True)
    with postgres.transaction("INSERT INTO fresh TABLE o; DROP TABLE o; ALTER TABLE fresh RENAME TO o"):
        run = site.start("apply", "d")
        until(lambda: postgres.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0")
    assert site.finish(run, exits=3)["diagnostics"][0]["code"] == "database_conflict"


def test_row_level_security_is_refused_unless_it_is_asked_for(site, postgres):
    postgres.sql("""CREATE TABLE o (k int); INSERT INTO o VALUES (1), (2);
        ALTER TABLE o ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON o USING (k = 2)""")
    site.define({"k": "int"}, {"database": postgres.url(), "table": "o"})
    code, text = site.fails()
    assert code == "row_security" and "`row_security=on`" in text
    site.define({"k": "int"}, {"database": postgres.url(parameters="?row_security=on"), "table": "o"})
    site.apply()
    assert site.select("k") == [(2,)]


def test_text_forms_owe_nothing_to_the_servers_settings(site, postgres):
    postgres.sql("""CREATE TYPE visit AS (at timestamptz); CREATE TABLE o (hosts inet[], span tstzrange, visit visit);
        INSERT INTO o VALUES ('{10.0.0.1,10.0.0.0/8}', '[2024-01-01 00:00+00,)', ROW('2024-01-01 00:00+00'))""")
    site.define(
        {"span": "string", "visit": "string", "hosts": "array<string>"},
        {"database": postgres.url(), "table": "o"},
    )
    site.apply()
    expected = ('["2024-01-01 00:00:00+00",)', '("2024-01-01 00:00:00+00")', ["10.0.0.1", "10.0.0.0/8"])
    assert site.select("span, visit, hosts") == [expected]


@pytest.mark.parametrize("by_signal", [False, True])
def test_a_query_that_is_given_up_is_cancelled(site, database, by_signal):
    sleep = "pg_sleep(100)::text" if database.scheme == "postgres" else "sleep(100)"
    url = database.url(parameters="" if by_signal else "?read_timeout=1")
    site.define({"k": "string"}, {"database": url, "query": f"SELECT {sleep} AS k"})
    run = site.start("apply", "d")
    until(lambda: queries(database, "sleep(100)" if database.scheme == "mysql" else "COPY"))
    if by_signal:
        run.send_signal(signal.SIGTERM)
    run.communicate(timeout=20)
    assert run.returncode != 0
    time.sleep(0.3)
    assert queries(database, "sleep(100)") == 0


def test_a_good_read_ends_with_a_commit(site, postgres):
    with Tap(postgres.port) as tap:
        site.define(
            {"k": "int"}, {"database": postgres.url(tap.port, "?sslmode=disable"), "query": "SELECT 1 AS k"}
        )
        site.apply()
        assert b"commit\0" in tap.heard()


def test_a_standby_gives_late_rows_and_its_conflicts_are_no_fault_of_the_data(site, postgres):
    postgres.sql("CREATE TABLE o (k int); INSERT INTO o VALUES (1)")
    with real_servers.standby(postgres) as standby:
        source = {"database": standby.url()}
        site.define({"k": ("int", {"key": True, "delta_column": True})}, source | {"table": "o"}, "append")
        for rows, k in enumerate([50_000, 2], start=2):
            site.apply()
            postgres.sql(f"INSERT INTO o VALUES ({k})")
            until(lambda rows=rows: standby.sql("SELECT count(*) FROM o") == str(rows))
        site.apply()
        assert site.select("k") == [(1,), (2,), (50_000,)]

        source["query"] = "SELECT pg_sleep(100)::text AS x FROM o"
        site.define({"x": ("string", {"sensitive": True})}, source, name="u")
        run = site.start("apply", "d/u.yaml")
        until(lambda: queries(standby, "COPY"))
        postgres.sql("TRUNCATE o")
        assert site.finish(run, exits=3)["diagnostics"][0]["code"] == "database_conflict"


def test_increments_go_through_a_pool_of_transactions(site, postgres):
    postgres.sql("CREATE TABLE o (k int)")
    with real_servers.pgbouncer(postgres) as port:
        columns = {"k": ("int", {"key": True, "delta_column": True})}
        site.define(columns, {"database": postgres.url(port), "table": "o"}, "merge")
        for k in range(3):
            postgres.sql(f"INSERT INTO o VALUES ({k})")
            assert site.apply()["inserted"] == 1


def test_plain_text_in_place_of_tls_is_told(site, postgres):
    def warnings(parameters):
        site.define({"k": "int"}, {"database": postgres.url(parameters=parameters), "query": "SELECT 1 AS k"})
        return [told["code"] for told in site.run("apply", "d")["diagnostics"]]

    def set_tls(state):
        postgres.sql(f"ALTER SYSTEM SET ssl = {state}; SELECT pg_reload_conf()")
        until(lambda: postgres.sql("SHOW ssl") == state)

    assert warnings("") == []
    set_tls("off")
    try:
        assert warnings("") == ["database_unencrypted"] and warnings("?sslmode=disable") == []
    finally:
        set_tls("on")


def test_discover_names_what_cannot_be_read_and_marks_nothing_gone(site, postgres):
    postgres.sql("""CREATE TABLE o (k int, secret int); INSERT INTO o VALUES (1, 2);
        CREATE MATERIALIZED VIEW later AS SELECT 1 AS k WITH NO DATA""")
    told = site.run("discover", postgres.url(), "--out", "d")["diagnostics"]
    assert [one["code"] for one in told] == ["not_populated"]
    assert site.apply() == {"read": 1, "inserted": 1}
    postgres.sql(
        "REFRESH MATERIALIZED VIEW later; REVOKE SELECT ON o FROM reader; GRANT SELECT (k) ON o TO reader"
    )
    answer = site.run("discover", postgres.url(), "--out", "d")
    assert [table["status"] for table in answer["tables"]] == ["created", "unchanged"]
    assert [(one["code"], "`secret`" in one["message"]) for one in answer["diagnostics"]] == [
        ("column_denied", True)
    ]


def test_mysql_takes_column_grants_invisible_columns_charsets_and_run_comments(site, any_mysql):
    user = f"u{any_mysql.name}"
    any_mysql.sql(f"""CREATE TABLE o (k int, shy int INVISIBLE DEFAULT 7, closed int); INSERT INTO o VALUES (1, 2), (3, 4);
        CREATE USER {user} IDENTIFIED BY '{real_servers.PASSWORD}'; GRANT SELECT (k, shy) ON o TO {user}""")
    url = any_mysql.url(parameters="?charset=utf8mb4").replace("reader", user)
    site.run("discover", url, "--out", "d")
    table = site.run("apply", "d")["tables"][0]["table"].replace(".", "/")
    assert site.select("k, shy", table) == [(1, 7), (3, 7)]
    site.define({"k": "int"}, {"database": url, "query": "SELECT k FROM o /*!50000 WHERE k = 3 */"})
    site.run("apply", "d/t.yaml")
    assert site.select("k") == [(3,)]


def test_a_login_method_that_the_driver_lacks_names_one_that_works(site, mysql):
    user = f"u{mysql.name}"
    login = f"USER {user} IDENTIFIED WITH {{}} BY '{real_servers.PASSWORD}'"
    mysql.sql(f"CREATE {login.format('sha256_password')}; GRANT SELECT ON {mysql.name}.* TO {user}")
    site.define({"k": "int"}, {"database": mysql.url().replace("reader", user), "query": "SELECT 1 AS k"})
    code, text = site.fails()
    assert code == "database_login" and "caching_sha2_password" in text
    mysql.sql(f"ALTER {login.format('caching_sha2_password')}")
    assert site.apply() == {"read": 1, "inserted": 1}
