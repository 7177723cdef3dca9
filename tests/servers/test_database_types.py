"""Each type of PostgreSQL and MariaDB arrives exactly, and what is no value of its type is held."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

WIDE = "1234567890123456789012345678901234567890.0000000001"

POSTGRES = [
    ("boolean", "true", "boolean", True),
    ("smallint", "-32768", "smallint", -32768),
    ("integer", "2147483647", "int", 2147483647),
    ("bigint", "-9223372036854775808", "bigint", -(2**63)),
    ("real", "0.5", "float", 0.5),
    ("double precision", "0.1234567890123456", "double", 0.1234567890123456),
    ("numeric(9,2)", "-0.07", "decimal(9,2)", Decimal("-0.07")),
    ("numeric(38,10)", "9" * 28 + ".0000000001", "decimal(38,10)", Decimal("9" * 28 + ".0000000001")),
    ("numeric(60,10)", WIDE, "string", WIDE),
    ("numeric", "100000.50", "string", "100000.50"),
    ("money", "12.34", "decimal(21,4)", Decimal("12.34")),
    ("date", "0001-01-01", "date", date(1, 1, 1)),
    ("timestamp", "1969-12-31 23:59:59.999999", "timestamp_ntz", datetime(1969, 12, 31, 23, 59, 59, 999999)),
    ("timestamptz", "2024-03-31 02:30:00+05:30", "timestamp", datetime(2024, 3, 30, 21, tzinfo=UTC)),
    ("time", "23:59:59.5", "string", "23:59:59.5"),
    ("interval", "1 day 02:00:00", "string", "1 day 02:00:00"),
    ("text", " é😀\n", "string", " é😀\n"),
    ("char(3)", "a", "string", "a  "),
    ("bytea", r"\x00ff", "binary", b"\0\xff"),
    ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "string", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", '{"a":  1.10}', "string", '{"a":  1.10}'),
    ("jsonb", '{"a":  1.10}', "string", '{"a": 1.10}'),
    ("inet", "10.0.0.1", "string", "10.0.0.1"),
    ("mood", "glad", "string", "glad"),
    ("price", "1.5", "decimal(5,1)", Decimal("1.5")),
    ("integer[]", "{1,NULL}", "array<int>", [1, None]),
    ("integer[][]", "{{1,2},{3,4}}", "array<array<int>>", [[1, 2], [3, 4]]),
    ("text[]", '{"a,b",""}', "array<string>", ["a,b", ""]),
    ("numeric(4,2)[]", "{}", "array<decimal(4,2)>", []),
    ("numeric[]", "{1.50}", "array<string>", ["1.50"]),
    ("bytea[]", r'{"\\x00ff"}', "array<binary>", [b"\0\xff"]),
    ("mood[]", "{glad}", "array<string>", ["glad"]),
    (
        "timestamptz[]",
        '{"2024-01-01 00:00+01"}',
        "array<timestamp>",
        [datetime(2023, 12, 31, 23, tzinfo=UTC)],
    ),
]

MARIADB = [
    ("boolean", "1", "boolean", True),
    ("tinyint", "-128", "tinyint", -128),
    ("tinyint unsigned", "255", "smallint", 255),
    ("smallint unsigned", "65535", "int", 65535),
    ("mediumint unsigned", "16777215", "int", 16777215),
    ("int unsigned", "4294967295", "bigint", 2**32 - 1),
    ("bigint", "-9223372036854775808", "bigint", -(2**63)),
    ("bigint unsigned", "18446744073709551615", "decimal(20,0)", Decimal(2**64 - 1)),
    ("float", "16777215", "float", 16777215.0),
    ("double", "0.1234567890123456", "double", 0.1234567890123456),
    ("decimal(9,2)", "-0.07", "decimal(9,2)", Decimal("-0.07")),
    ("decimal(38,0) unsigned", "9" * 38, "decimal(38,0)", Decimal("9" * 38)),
    ("decimal(60,10)", WIDE, "string", WIDE),
    ("bit(1)", "b'1'", "boolean", True),
    ("bit(12)", "b'100000000001'", "bigint", 2049),
    ("year", "2024", "smallint", 2024),
    ("date", "'1000-01-01'", "date", date(1000, 1, 1)),
    (
        "datetime(6)",
        "'1969-12-31 23:59:59.999999'",
        "timestamp_ntz",
        datetime(1969, 12, 31, 23, 59, 59, 999999),
    ),
    ("timestamp null", "'2024-03-31 09:00:00'", "timestamp", datetime(2024, 3, 31, tzinfo=UTC)),
    ("time(1)", "'-838:59:58.5'", "string", "-838:59:58.5"),
    ("varchar(9)", "' é😀'", "string", " é😀"),
    ("text character set latin1", "'é'", "string", "é"),
    ("varbinary(9)", "x'00ff'", "binary", b"\0\xff"),
    ("blob", "''", "binary", b""),
    ("json", """'{"a":  1.10}'""", "string", '{"a":  1.10}'),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "string", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("enum('sad','glad')", "'glad'", "string", "glad"),
    ("set('a','b')", "'a,b'", "string", "a,b"),
]


def arrives(site, database, cases, table):
    """Discovers and loads one row of the cases' values, and one of NULLs."""
    names = [f"c{at}" for at in range(len(cases))]
    columns = ", ".join(f"{name} {case[0]}" for name, case in zip(names, cases, strict=True))
    values = ", ".join(case[1] for case in cases)
    database.sql(f"CREATE TABLE t (k int, {columns}); INSERT INTO t VALUES (1, {values});")
    database.sql("INSERT INTO t (k) VALUES (2)")
    site.run("discover", database.url(), "--out", "d")
    assert site.apply() == {"read": 2, "inserted": 2}
    (drafted,) = (site.root / "d").rglob("*.yaml")
    types = [
        line.split("data_type: ")[1].strip('"}')
        for line in drafted.read_text().splitlines()
        if "data_type" in line
    ]
    assert types[1:] == [case[2] for case in cases]
    rows = site.select(", ".join(["k", *names]), table)
    assert rows == [(1, *(case[3] for case in cases)), (2, *[None] * len(cases))]


def test_postgres_types(site, postgres):
    postgres.sql("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(5,1)")
    cases = [(native, f"'{text}'", *rest) for native, text, *rest in POSTGRES]
    arrives(site, postgres, cases, f"{postgres.name}/public/t")


def test_mariadb_types(site, mariadb):
    arrives(site, mariadb, MARIADB, f"main/{mariadb.name}/t")


def held(site):
    return [
        (json.loads(row), rules)
        for _, row, rules in site.select("_source_line, _row, _violations", "main/s/t_quarantine")
    ]


def test_postgres_values_that_no_type_holds(site, postgres):
    postgres.sql("""CREATE TABLE t (d date, at timestamptz, n numeric, a int[], j jsonb, unused text);
        INSERT INTO t (d, at, n, a, j) VALUES ('2024-01-31', NULL, 1.50, '{1}', '{"x": 1}'), ('infinity', NULL, NULL, NULL, NULL),
          (NULL, '-infinity', NULL, NULL, NULL), ('10000-01-01', NULL, NULL, NULL, NULL), (NULL, NULL, 'NaN', NULL, NULL),
          (NULL, NULL, 1.005, NULL, NULL), (NULL, NULL, NULL, '{{1},{2}}', NULL), (NULL, NULL, NULL, NULL, '[1]')""")
    columns = {"d": "date", "at": "timestamp", "n": "decimal(9,2)", "a": "array<int>", "j": "struct<x:int>"}
    site.define(columns, {"database": postgres.url(), "table": "t"})
    assert site.apply() == {"read": 8, "inserted": 1, "quarantined": 7}
    assert site.select("d, n, a, j") == [(date(2024, 1, 31), Decimal("1.5"), [1], {"x": 1})]
    found = [
        (next(value for value in row.values() if value is not None), *rules) for row, rules in held(site)
    ]
    assert found == [
        ("infinity", "type:d"),
        ("-infinity", "type:at"),
        ("+10000-01-01", "type:d"),
        ("NaN", "type:n"),
        (1.005, "type:n"),
        ([[1], [2]], "type:a"),
        ("[1]", "type:j"),
    ]
    assert "unused" not in held(site)[0][0]


def test_mariadb_zero_dates(site, mariadb):
    mariadb.sql("""CREATE TABLE t (d date, at datetime, flag tinyint(1));
        INSERT INTO t VALUES ('0000-00-00', NULL, 0), ('2024-00-10', NULL, 0), (NULL, '0000-00-00', 0), (NULL, NULL, 2)""")
    source = {"database": mariadb.url(), "table": "t"}
    site.define({"d": "date", "at": "timestamp_ntz", "flag": "boolean"}, source, allow_empty=True)
    assert site.apply() == {"read": 4, "quarantined": 4}
    assert [row["d"] or row["at"] for row, _ in held(site)] == [
        "0000-00-00",
        "2024-00-10",
        "0000-00-00 00:00:00",
        None,
    ]
    site.define(
        {"d": "date", "at": "timestamp_ntz", "flag": "int"},
        source | {"null_values": ["0000-00-00"]},
        name="u",
    )
    assert site.run("apply", "d/u.yaml")["tables"][0]["rows"]["inserted"] == 2
