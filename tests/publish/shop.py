"""A small project to publish: customers and orders from files, and revenue from a query over both."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from mock_edges import TENANT
from mock_server import TOKEN

BINARY = Path(os.environ["INGESTIA"]).resolve()
CUSTOMERS, ORDERS, REVENUE = "main.sales.customers", "main.sales.orders", "main.serving.revenue"
# Values of the sensitive column: one in the data, and one in a rule.
SENSITIVE = ["ann@private.example", "boss@private.example"]
VARIABLES = {
    "openmetadata": ("OPENMETADATA_HOST", "OPENMETADATA_JWT_TOKEN"),
    "datahub": ("DATAHUB_GMS_URL", "DATAHUB_GMS_TOKEN"),
    "edges": ("INGESTIA_EDGES_URL", "INGESTIA_EDGES_TOKEN"),
}
QUERY = """SELECT c.name, sum(o.amount) AS total FROM sales.orders o
           JOIN sales.customers c ON c.id = o.customer_id GROUP BY c.name"""
ODD_COLUMNS = ["unit.price", "größe[1]", 'a>b::"c"', "x|y"]


def column(kind, **more):
    return {"data_type": kind, **more}


def rule(expr, severity="WARN", **more):
    return {"type": "expression", "expr": expr, "severity": severity, **more}


def foreign_key(columns, table, referenced):
    reference = {"schema": "sales", "table": table, "columns": referenced}
    return {"type": "foreign_key", "columns": columns, "reference": reference}


class Answer:
    def __init__(self, done):
        self.text = done.stdout + done.stderr
        told = json.loads(done.stdout)
        self.publication, self.diagnostics = told.get("publication", {}), told["diagnostics"]
        self.status = {table["table"]: table["status"] for table in told["tables"]}
        self.entities = self.publication.get("shared", []) + [
            entity for table in told["tables"] for entity in table.get("entities", [])
        ]
        self.actions = {entity["action"] for entity in self.entities}
        self.codes = {diagnostic["code"] for diagnostic in self.diagnostics}

    def names(self, action, kind=None):
        chosen = (one for one in self.entities if one["action"] == action and kind in (None, one["kind"]))
        return sorted(entity["name"] for entity in chosen)


class Shop:
    """Tests change `tables`, which is written out before each command."""

    def __init__(self, root):
        self.root, self.files, self.tables = root, 0, {}
        self.env = {"HOME": str(root), "INGESTIA_EDGES_TENANT": TENANT}
        (root / "tables").mkdir()
        (root / "ingestia.yaml").write_text("lake: lake\n")
        self.customers = self.define(
            "customers",
            {
                "id": column("bigint", key=True),
                "name": column("string", description="As on the invoice."),
                "email": column("string", sensitive=True, tags=["pii"]),
            },
            {"write_mode": "merge", "description": "Kundinnen, größtenteils 🙂", "tags": ["gold"]},
            quality_rules={"not_the_boss": rule(f"email = '{SENSITIVE[1]}'")},
        )
        self.orders = self.define(
            "orders",
            {
                "Order No": column("bigint", target_column="order_id", key=True),
                "customer_id": column("bigint"),
                "amount": column("decimal(18,2)", description="Gross."),
                "tax": column("decimal(18,2)", transform_expr="round(amount * 0.2, 2)"),
                "placed": column("date", partition="month"),
            },
            {"description": "One row per order.", "on_invalid_row": "QUARANTINE"},
            quality_rules={"amount_positive": rule("amount > 0", "QUARANTINE", description="No refunds.")},
            constraints={"known_customer": foreign_key(["customer_id"], "customers", ["id"])},
        )
        self.revenue = self.define(
            "revenue",
            {"name": column("string"), "total": column("decimal(28,2)")},
            {"schema": "serving", "write_mode": "overwrite", "consumers": [{"name": "Board, weekly"}]},
            source={"query": QUERY},
        )
        self.drop("customers", f"id,name,email\n1,Ann,{SENSITIVE[0]}\n")
        self.order("1,1,10,2024-01-05", "2,1,-3,2024-02-05")

    def define(self, name, columns, table=(), **more):
        table = {"schema": "sales", "write_mode": "append", **dict(table)}
        self.tables[name] = {"table": table, "source": {"path": f"../in/{name}"}, "columns": columns, **more}
        return self.tables[name]

    def define_odd(self):
        """Every type, a key to itself, and names that each catalog must escape."""
        kinds = "boolean tinyint smallint int float double timestamp timestamp_ntz binary array<string>"
        kinds += " map<string,int> struct<city:string,zip:int> array<struct<n:decimal(5,1)>>"
        columns = {"id": column("int", key=True), "parent": column("int")}
        columns |= {name: column("int", tags=["a.b, (c)"]) for name in ODD_COLUMNS}
        columns |= {f"c{at}": column(kind) for at, kind in enumerate(kinds.split())}
        columns |= {"Net, (€)": column("int", target_column="net")}
        rules = {f"r{at}, (v1.2) > é": rule(f"`{name}` > 0") for at, name in enumerate(ODD_COLUMNS)}
        tree = {"tree": foreign_key(["parent"], "café,(eu)", ["id"])}
        return self.define("café,(eu)", columns, quality_rules=rules, constraints=tree)

    def define_stock(self):
        """A table from a database. Gives the database's namespace."""
        with closing(sqlite3.connect(self.root / "erp.db")) as erp:
            erp.execute('CREATE TABLE "stock.v2" (sku TEXT, qty INTEGER)')
        source = {"database": f"sqlite://{self.root}/erp.db", "query": 'SELECT * FROM "stock.v2"'}
        self.define("stock", {"sku": column("string"), "qty": column("int")}, {"write_mode": "overwrite"})
        self.tables["stock"]["source"] = source
        return source["database"]

    def drop(self, table, text):
        self.files += 1
        (self.root / "in" / table).mkdir(parents=True, exist_ok=True)
        (self.root / "in" / table / f"{self.files:03}.csv").write_text(text)

    def order(self, *rows):
        self.drop("orders", "\n".join(["Order No,customer_id,amount,placed", *rows, ""]))

    def start(self, *words, env=()):
        for old in (self.root / "tables").glob("*.json"):
            if old.stem not in self.tables:
                old.unlink()
        for name, body in self.tables.items():
            path, text = self.root / f"tables/{name}.json", json.dumps({"data_dictionary": {name: body}})
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([BINARY, *words], cwd=self.root, env=self.env | dict(env), **pipes)

    def run(self, *words, exits=0, env=()):
        process = self.start(*words, env=env)
        done = subprocess.CompletedProcess(words, None, *process.communicate(timeout=120))
        assert process.returncode == exits, done.stdout + done.stderr
        assert not any(
            secret in done.stdout + done.stderr for secret in [TOKEN, *SENSITIVE] if "publish" in words
        )
        return done

    def apply(self, path="tables", exits=0):
        self.run("apply", path, exits=exits)

    def aim(self, target, server):
        self.target = target
        self.env |= dict(zip(VARIABLES[target], [server.url, TOKEN], strict=True))
        return server

    def publish(self, *flags, path="tables", exits=0, env=()):
        words = ["publish", self.target, path, "--format", "json", *flags]
        return Answer(self.run(*words, exits=exits, env=env))
