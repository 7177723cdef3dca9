"""Random projects of three layers: no command tells a sensitive value, and `erase` leaves none of a person's."""

import json
import os
import random
import shutil

import chdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder
from mock_datahub import DataHub
from mock_edges import Edges
from mock_openmetadata import OpenMetadata
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession
from shop import Shop, column, foreign_key, rule

# Every sensitive value has one of the first two in it, and every text of the erased person has the last.
HIDDEN, PIN, ERASED = "zq7x", "86420975", "quill"
FIRST = int(os.environ.get("SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("SEEDS", "3")))
REPORTS = [f"--report=out/run.{ending}" for ending in ["html", "md", "json", "xml", "sarif", "jsonl"]]
TEXT, NUMBER = column("string"), column("bigint")
KEY, VERSION = column("bigint", key=True), column("bigint", delta_column=True)
MAIL = ["mail", "upper(mail)", "concat(name, mail)", "CASE WHEN id > 0 THEN mail END"]


class Layers(Shop):
    """People and their orders, two readers of those, and two of the readers. Person 1 is the one to erase."""

    def __init__(self, root, seed, without_person=False):
        root.mkdir()
        super().__init__(root)
        shutil.rmtree(root / "in")
        (root / "out").mkdir()
        (root / "openlineage.yml").write_text(
            "transport: {type: file, log_file_path: out/events, append: true}"
        )
        self.dice, self.tables, self.without_person = random.Random(seed), {}, without_person
        self.told, self.day = [], 0
        choice = self.dice.choice
        self.appends = choice([True, False])
        columns = {"id": NUMBER if self.appends else KEY, "at": NUMBER if self.appends else VERSION}
        columns |= {"name": column("string", partition=choice([True, False])), "country": TEXT}
        columns |= {"mail": column("string", sensitive=True), "pin": column("bigint", sensitive=True)}
        self.layer("people", "append" if self.appends else "merge", columns, "mail")
        self.layer("orders", "append", {"buyer": TEXT, "gift": TEXT}, "buyer")
        known = foreign_key(["buyer"], "people", ["mail"]) | {"severity": "QUARANTINE"}
        self.tables["orders"]["constraints"] = {"known": known}
        for name in ["a", "b"]:
            self.second_layer(name)
        totals = "SELECT country, max(contact) AS contact, max(name) AS name, count(*) AS n FROM sales.a"
        totals += (" WHERE _is_current" if self.mode("a") == "scd2" else "") + " GROUP BY country"
        columns = {"country": column("string", key=True), "contact": TEXT, "name": TEXT, "n": NUMBER}
        self.layer("totals", choice(["overwrite", "merge"]), columns, "contact", {"query": totals})
        columns = {name: TEXT for name in choice([["contact", "name"], ["name"]])}
        mode = "append" if self.mode("b") == "append" else "overwrite"
        self.layer("copy", mode, columns, "name", {"table": "main.sales.b"})

    def mode(self, name):
        return self.tables[name]["table"]["write_mode"]

    def layer(self, name, mode, columns, judged, source=None):
        properties = {"delta.enableChangeDataFeed": "true", "delta.checkpointInterval": "2"}
        settings = {"write_mode": mode, "on_invalid_row": "QUARANTINE", "table_properties": properties}
        rules = {
            "shown": rule(f"{judged} = ''"),
            "raises": rule(f"CAST({judged} AS int) > 0"),
            "measured": rule(f"max({judged}) = ''") | {"type": "aggregate"},
        }
        self.define(name, columns, settings, quality_rules=rules, **({"source": source} if source else {}))

    def second_layer(self, name):
        choice = self.dice.choice
        by_query = choice([True, False])
        mode = choice(["overwrite", "merge", "scd2"] + ["append"] * (self.appends and not by_query))
        upserts = mode in ("merge", "scd2")
        key = choice(["id", "id + 100"])
        columns = {"k": KEY if upserts else NUMBER, "at": VERSION if upserts else NUMBER}
        columns |= {"name": TEXT, "country": TEXT, "contact": TEXT}
        if by_query:
            gifts = choice(["", "WHERE mail IN (SELECT buyer FROM sales.orders) OR id > 0"])
            select = f"SELECT {key} AS k, at, name, country, {choice(MAIL)} AS contact, pin FROM p {gifts}"
            source = {"query": f"WITH p AS (SELECT * FROM sales.people) {select}"}
        else:
            source = {"table": "main.sales.people"}
            columns["k"] = columns["k"] | ({"aliases": ["id"]} if key == "id" else {"transform_expr": key})
            columns["contact"] = column("string", transform_expr=choice(MAIL))
        self.layer(name, mode, columns, "contact", source)
        self.tables[name]["quality_rules"]["held"] = rule("country <> 'XX'", "QUARANTINE")

    def deliver(self):
        self.day += 1
        people, orders = ["id,at,name,country,mail,pin"], ["buyer,gift"]
        for person in [1, *self.dice.sample(range(2, 7), 3)]:
            name = f"{ERASED if person == 1 else 'other'}{person}"
            mail, country = f"{name}@{HIDDEN}.example", self.dice.choice(["SE", "NO", "XX"])
            rows = [f"{person},{self.day},{name},{'SE' if person == 2 else country},{mail},{PIN}{person}"]
            bad = [
                f"{person},soon,{name},SE,{mail},1",
                f"{person},0,{name},SE,{mail},{HIDDEN}",
                f"{person},{mail}",
            ]
            rows += self.dice.sample(bad, self.dice.randrange(3))
            if person != 1 or not self.without_person:
                people += rows
                orders += [f"{mail},for {name} on {self.day}"]
        people += [f"{10 + self.day},{self.day},steady,SE,steady{self.day}@{HIDDEN}.example,{PIN}"]
        orders += [f"nobody@{HIDDEN}.example,{self.day}"]
        self.drop("people", "\n".join([*people, ""]))
        self.drop("orders", "\n".join([*orders, ""]))

    def tell(self, *words, exits=(0,)):
        """Runs a command, and keeps all that it prints and writes."""
        process = self.start(*words, "-vv")
        out, err = process.communicate(timeout=120)
        assert process.returncode in exits, f"{words}: {out}{err}"
        self.told.append((words, out + err))
        for file in (self.root / "out").rglob("*"):
            if file.is_file():
                self.told.append((file, file.read_text(errors="replace")))
                file.unlink()
        return out

    def run_id(self, table):
        history = json.loads(self.tell("history", f"tables/{table}.json", "--format=json"))
        return history["tables"][0]["runs"][-1]["run_id"]

    def every_command(self):
        for words in [["validate"], ["plan", "--out=out/plan.json"], ["history"], ["lineage"], ["optimize"]]:
            self.tell(words[0], "tables", *words[1:])
        self.tell("plan", "tables", "--format=markdown", "--rebuild", exits=(0, 2))
        self.tell("check", "tables", *REPORTS, "--format=json", exits=(0, 1))
        self.tell("report", "tables", *REPORTS[:-1])
        self.tell("docs", "tables", "--out=out/site")
        self.tell("quarantine", "list", "tables", "--format=json")
        self.tell("quarantine", "replay", "tables", "--format=json")
        for table in ["people", "orders", "a", "b"]:
            self.tell("quarantine", "export", f"tables/{table}.json", "--out=out/held.csv")
        for target, mock in {"openmetadata": OpenMetadata, "datahub": DataHub, "edges": Edges}.items():
            with mock() as server:
                self.aim(target, server)
                self.tell("publish", target, "tables")
                self.told += [(target, request.raw.decode()) for request in server.take_writes()]
            shutil.rmtree(self.root / "lake/_ingestia/published")

    def stored(self, is_allowed=lambda file, name: False):
        """Each file of the lake, with its path and what it holds outside the allowed columns."""
        for file in filter(lambda file: file.is_file(), (self.root / "lake").rglob("*")):
            if file.suffix == ".parquet":
                rows = pq.ParquetFile(file).read()
                text = str(
                    rows.select(
                        [name for name in rows.column_names if not is_allowed(file, name)]
                    ).to_pylist()
                )
            else:
                text = file.read_text(errors="replace")
            yield file, f"{file.relative_to(self.root)} {text}"

    def rows(self, name):
        """The current rows, as delta-rs reads them."""
        columns = ", ".join(self.tables[name]["columns"])
        sql = (
            f"SELECT {columns} FROM t {'WHERE _is_current' * (self.mode(name) == 'scd2')} ORDER BY {columns}"
        )
        return delta_rs(self.root / "lake/main/sales" / name, sql)


def delta_rs(table, sql):
    return pa.table(QueryBuilder().register("t", DeltaTable(table)).execute(sql).read_all()).to_pylist()


def holding(texts, *canaries):
    return [place for place, text in texts if any(canary in text.lower() for canary in canaries)]


def is_data(file, column):
    in_quarantine = any(part.endswith("_quarantine") for part in file.parts)
    return "_delta_log" not in file.parts and (column == "_row" or not in_quarantine)


@pytest.fixture(scope="module")
def spark():
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start(background=True)
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").create()
    yield session
    session.stop()
    server.stop()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_canary_is_told_and_none_is_left_after_erase(seed, tmp_path, spark, monkeypatch):
    # chdb reads only below the working folder.
    monkeypatch.chdir(tmp_path.parent)
    lake, twin = Layers(tmp_path / "lake", seed), Layers(tmp_path / "twin", seed, without_person=True)
    for _ in range(3):
        for project in [lake, twin]:
            project.deliver()
            project.tell("apply", "tables", *REPORTS, "--format=json")
    lake.every_command()
    assert holding(lake.told, ERASED), "samples show what is not sensitive"
    matched = random.Random(seed).choice(["id=1", f"mail={ERASED}1@{HIDDEN}.example"])
    erase = ["erase", "tables", "--table=people", f"--match={matched}"]
    before_erase = len(lake.told)
    lake.tell(*erase, exits=(2,))
    assert holding(lake.stored(is_data), HIDDEN, PIN) == []

    lake.tell(*erase, "--yes")
    assert holding(lake.stored(), ERASED) == []
    for name in lake.tables:
        assert lake.rows(name) == twin.rows(name), name
    for table in (lake.root / "lake/main/sales").iterdir():
        count = len(delta_rs(table, "SELECT * FROM t"))
        assert int(chdb.query(f"SELECT count() FROM deltaLakeLocal('{table}')", "CSV").bytes()) == count
        assert spark.read.format("delta").load(str(table)).count() == count

    for project in [lake, twin]:
        project.deliver()
        project.tell("apply", "tables", *REPORTS, "--format=json")
        project.tell("revert", "tables/orders.json", "--run", project.run_id("orders"))
        project.tables["b"]["quality_rules"].pop("held")
        project.tell("quarantine", "replay", "tables/b.json")
        project.tell("quarantine", "discard", "tables/people.json")
        project.tell("apply", "tables")
    lake.every_command()
    lake.tell("vacuum", "tables", "--retain=0s", "--force")
    for name in lake.tables:
        assert lake.rows(name) == twin.rows(name), name
    assert holding(lake.told, HIDDEN, PIN) == holding(lake.stored(is_data), HIDDEN, PIN) == []
    assert holding(lake.told[before_erase:], ERASED) == holding(lake.stored(), ERASED) == []
