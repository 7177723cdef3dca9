"""Increments, TLS and failures, on real servers."""

import pytest
import real_servers
from wiretap import Tap

KEY = ("int", {"key": True})


def many(database, rows):
    digits = f"({' UNION ALL '.join(f'SELECT {digit} AS d' for digit in range(10))})"
    number = " + ".join(f"{10**place} * p{place}.d" for place in range(5))
    series = f"SELECT 1 + {number} AS seq FROM {', '.join(f'{digits} p{place}' for place in range(5))}"
    return f"SELECT seq, seq, repeat('x', 200) FROM (SELECT seq FROM ({series}) a WHERE seq <= {rows}) s"


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_an_increment_loses_no_tie_null_or_late_row(site, database, mode):
    kind = "timestamptz" if database.scheme == "postgres" else "datetime"
    database.sql(
        f"CREATE TABLE o (k int, at {kind}); INSERT INTO o VALUES (1, '2024-01-01 08:00'), (2, '2024-01-01 12:00')"
    )
    source = {"database": database.url(), "table": "o", "lookback": "1 hour"}
    site.define({"k": KEY, "at": ("timestamp", {"delta_column": True})}, source, mode)
    assert site.apply() == {"read": 2, "inserted": 2}
    invalid = "-infinity" if database.scheme == "postgres" else "0000-00-00"
    database.sql(
        f"INSERT INTO o VALUES (3, '2024-01-01 12:00'), (4, '2024-01-01 11:00'), (5, NULL), (6, '{invalid}')"
    )
    assert site.apply() == {"read": 5, "inserted": 2, "unchanged": 1, "quarantined": 2}
    before = site.files()
    assert site.apply() == {"read": 5, "unchanged": 5} and site.files() == before
    # A row from the future must not carry the watermark past those that are still to come.
    database.sql("INSERT INTO o VALUES (7, '2999-01-01')")
    assert site.apply()["inserted"] == 1
    database.sql("UPDATE o SET at = now() WHERE k = 5")
    assert site.apply() == {"read": 6, "inserted": 1, "unchanged": 5}
    assert site.select("k") == [(1,), (2,), (3,), (4,), (5,), (7,)]


def test_names_and_watermarks_stay_text(site, database):
    mark = '"' if database.scheme == "postgres" else "`"
    table, column = (f"{mark}{name}{mark}" for name in ("Odd; name", "it's"))
    hostile = ("E" if database.scheme == "postgres" else "") + r"'b''\\ OR 1=1 --'"
    database.sql(
        f"CREATE TABLE {table} (k int, {column} varchar(30)); INSERT INTO {table} VALUES (1, 'a'), (2, {hostile})"
    )
    version = ("string", {"delta_column": True, "target_column": "v"})
    site.define(
        {"k": KEY, "it's": version},
        {"database": database.url(), "table": "Odd; name", "lookback": 0},
        "append",
    )
    site.apply()
    database.sql(f"INSERT INTO {table} VALUES (3, 'c'), (4, 'C')")
    assert site.apply() == {"read": 2, "inserted": 1, "unchanged": 1}


def test_a_query_only_reads(site, database):
    database.sql(
        "CREATE TABLE o (k int, v bigint); INSERT INTO o VALUES (1, 9007199254740993), (2, 9007199254740992)"
    )
    query = "WITH w AS (SELECT * FROM o) SELECT k, v FROM w; -- all"
    site.define(
        {"k": KEY, "v": ("bigint", {"delta_column": True})},
        {"database": database.url(), "query": query, "lookback": 0},
        "merge",
    )
    assert site.apply() == {"read": 2, "inserted": 2} and site.apply() == {"read": 1, "unchanged": 1}
    for query in ["SELECT nothing FROM o", "SELECT k FROM o; DELETE FROM o"]:
        site.define({"k": "int"}, {"database": database.url(), "query": query}, name="u")
        assert site.fails("apply", "d/u.yaml", exits=2)[0] == "invalid_query"


def test_tls(site, database, certificates):
    postgres = "SELECT ssl::int AS n FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    schema = "information_schema" if "Maria" in database.sql("SELECT version()") else "performance_schema"
    mariadb = (
        f"SELECT variable_value <> '' AS n FROM {schema}.session_status WHERE variable_name = 'ssl_cipher'"
    )

    def define(parameters, host="127.0.0.1"):
        url = database.url(parameters=parameters).replace("127.0.0.1", host)
        site.define(
            {"n": "int"}, {"database": url, "query": postgres if database.scheme == "postgres" else mariadb}
        )

    ca, other = (f"&sslrootcert={certificates}/{name}.pem" for name in ("ca", "other"))
    for parameters, encrypts in [
        ("", 1),
        ("?sslmode=disable", 0),
        ("?sslmode=require", 1),
        (f"?sslmode=verify-full{ca}", 1),
    ]:
        define(parameters)
        site.apply()
        assert site.select("n") == [(encrypts,)], parameters
    define(f"?sslmode=verify-ca{ca}", "localhost")
    site.apply()
    for parameters, host in [
        (f"?sslmode=verify-ca{other}", "127.0.0.1"),
        (f"?sslmode=verify-full{ca}", "localhost"),
    ]:
        define(parameters, host)
        assert site.fails()[0] == "database_tls", parameters


@pytest.mark.parametrize("stalls", [False, True])
def test_a_connection_cut_in_mid_read_changes_nothing(site, database, stalls):
    database.sql(f"CREATE TABLE o (k int, v int, pad text); INSERT INTO o {many(database, 10)}")
    columns = {"k": KEY, "v": ("int", {"delta_column": True}), "pad": "string"}
    with Tap(database.port, limit=5_000_000, stalls=stalls) as tap:
        url = database.url(tap.port, "?sslmode=disable&read_timeout=" + ("3" if stalls else "60"))
        site.define(columns, {"database": url, "table": "o", "lookback": 0}, "append")
        site.apply()
        before = site.files()
        database.sql(f"INSERT INTO o {many(database, 40_000)} WHERE seq > 10")
        code, text = site.fails()
        assert code == "database_lost" and f"127.0.0.1:{tap.port}" in text and site.files() == before
        tap.left = float("inf")
        assert site.apply() == {"read": 39_991, "inserted": 39_990, "unchanged": 1}


def test_each_refusal_names_the_host_and_the_cure(site, database):
    database.sql("CREATE TABLE o (k int)")
    site.secrets.append("not-the-password")
    good, is_postgres = database.url(), database.scheme == "postgres"
    closed = "pg_catalog.pg_authid" if is_postgres else "mysql.user"
    column = {"k": ("int", {"aliases": ["oid"]})}
    for url, table, env, expected, cure in [
        (good, "o", {"PW": "not-the-password"}, "database_login", "password"),
        (good, closed, {}, "database_denied", "grant"),
        (good, "nothing", {}, "no_database_table", "name"),
        (good + "_not", "o", {}, "no_database" if is_postgres else "database_denied", "_not"),
        (database.url(real_servers.free_port()), "o", {}, "database_unreachable", "running"),
    ]:
        site.define(column, {"database": url, "table": table})
        code, text = site.fails(**env)
        assert code == expected and "127.0.0.1" in text and cure in text, text
    with Tap(database.port, limit=0, stalls=True) as tap:
        site.define({"k": "int"}, {"database": database.url(tap.port, "?connect_timeout=1"), "table": "o"})
        assert site.fails()[0] == "database_unreachable"
    assert not site.files()


def test_no_message_quotes_a_sensitive_value_or_a_password(site, postgres):
    postgres.sql("CREATE TABLE o (x text); INSERT INTO o VALUES ('hush_hush')")
    site.secrets += ["hush_hush", "hunter2"]
    columns = {"x": ("string", {"sensitive": True})}
    site.define(columns, {"database": postgres.url(), "query": "SELECT current_setting(x) AS x FROM o"})
    assert site.fails(exits=1)[0] == "query_failed"
    site.define(columns, {"database": "postgres://127.0.0.1/shop?user=me&password=a@hunter2", "table": "o"})
    assert site.run("validate", "d")["diagnostics"][0]["code"] == "password_in_file"
