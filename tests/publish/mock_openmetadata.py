"""OpenMetadata, as far as its documentation and source tell. Each body must pass the makers' own model."""

import copy
import importlib
import logging
import sys
import types
import uuid

from mock_server import Server, require, route

# tests/environment.sh installs the package there. Its __init__ imports dependencies that its models do not need.
sys.modules["metadata"] = package = types.ModuleType("metadata")
package.__path__ = [f"{sys.prefix}/bare/metadata"]
logging.getLogger("metadata").setLevel(logging.ERROR)

# For each collection: its model, and the field and collection of its parent.
COLLECTIONS = {
    "services/databaseServices": ("services.createDatabaseService.CreateDatabaseServiceRequest", None, None),
    "databases": ("data.createDatabase.CreateDatabaseRequest", "service", "services/databaseServices"),
    "databaseSchemas": ("data.createDatabaseSchema.CreateDatabaseSchemaRequest", "database", "databases"),
    "tables": ("data.createTable.CreateTableRequest", "databaseSchema", "databaseSchemas"),
    "classifications": ("classification.createClassification.CreateClassificationRequest", None, None),
    "tags": ("classification.createTag.CreateTagRequest", "classification", "classifications"),
    "dataQuality/testDefinitions": ("tests.createTestDefinition.CreateTestDefinitionRequest", None, None),
    "dataQuality/testCases": ("tests.createTestCase.CreateTestCaseRequest", None, None),
    "teams": None,
    "users": None,
}
ANY = f"/api/v1/({'|'.join(COLLECTIONS)})"
CASES = "dataQuality/testCases"
# Fields that a GET gives only when they are asked for.
ON_REQUEST = {"owners", "tags", "sourceHash", "tableConstraints", "testCaseResult"}
PAGE = 2


def conform(model, body):
    """The models pass over some misspelt keys, which the way back from the model shows."""
    module, name = f"metadata.generated.schema.api.{model}".rsplit(".", 1)
    parsed = getattr(importlib.import_module(module), name).model_validate(body)
    require(parsed.model_dump(mode="json", exclude_unset=True) == body, f"{name} changes {body}")


def below(parent, name):
    require(not any(reserved in name for reserved in ("::", ">", '"')), f"invalid name {name}")
    return ".".join(filter(None, [parent, f'"{name}"' if "." in name else name]))


def check_columns(columns, parent):
    names = [column["name"].lower() for column in columns]
    require(len(set(names)) == len(names), "a column's name repeats")
    for column in columns:
        kind, shown = column["dataType"], column.get("dataTypeDisplay", "")
        column["fullyQualifiedName"] = below(parent, column["name"])
        require(kind not in ("CHAR", "VARCHAR", "BINARY", "VARBINARY") or "dataLength" in column, "no length")
        require(kind != "ARRAY" or ("arrayDataType" in column and shown.startswith("array<")), "bad array")
        require(kind != "STRUCT" or (column.get("children") and shown.startswith("struct<")), "bad struct")
        require(column.get("scale", 0) <= column.get("precision", 0), "bad scale")
        require(column.get("constraint") != "PRIMARY_KEY", "a key belongs to the table")
        check_columns(column.get("children", []), column["fullyQualifiedName"])


def keep_edits(new, old, by_bot):
    """A PUT adds tags and never removes one. A bot's leaves any description that has text."""
    if by_bot and old.get("description"):
        new["description"] = old["description"]
    new["tags"] = list({tag["tagFQN"]: tag for tag in old.get("tags", []) + new.get("tags", [])}.values())
    for column in new.get("columns", []):
        stored = [one for one in old.get("columns", []) if one["name"] == column["name"]]
        keep_edits(column, stored[0] if stored else {}, by_bot)


class OpenMetadata(Server):
    def __init__(self):
        super().__init__()
        self.store = {collection: {} for collection in COLLECTIONS}
        self.tables, self.cases = self.store["tables"], self.store[CASES]
        self.edges, self.results, self.by_bot = {}, {}, True

    def add(self, collection, fqn, **fields):
        """As another tool would."""
        entity = {"id": str(uuid.uuid4()), "fullyQualifiedName": fqn, "deleted": False, **fields}
        check_columns(entity.get("columns", []), fqn)
        self.store[collection][fqn] = entity
        return entity

    def live(self, collection, fqn):
        entity = self.store[collection].get(fqn)
        require(entity and not entity["deleted"], f"{collection} instance for {fqn} not found", 404)
        return entity

    def by_id(self, collection, wanted):
        found = [entity for entity in self.store[collection].values() if entity["id"] == wanted]
        require(found, f"{collection} instance for {wanted} not found", 404)
        return found[0]

    def column(self, table, name):
        return next(column for column in self.tables[table]["columns"] if column["name"] == name)

    def edge(self, source, target):
        return self.edges.get((self.tables[source]["id"], self.tables[target]["id"]))

    def alive(self, collection):
        return {fqn for fqn, entity in self.store[collection].items() if not entity["deleted"]}

    def columns_of(self, *tables):
        return {column["fullyQualifiedName"] for table in tables for column in table["columns"]}

    def check_table(self, table):
        check_columns(table["columns"], table["fullyQualifiedName"])
        names, keys = {column["name"] for column in table["columns"]}, table.get("tableConstraints", [])
        known = self.columns_of(*(other for other in self.tables.values() if not other["deleted"]))
        for key in keys:
            require(keys.count(key) == 1 and set(key["columns"]) <= names, f"bad constraint {key}")
            require(set(key.get("referredColumns", [])) <= known, f"{key} refers to nothing")
        parts = table.get("tablePartition", {}).get("columns", [])
        require({part["columnName"] for part in parts} <= names, "bad partition")
        for holder in [table, *table["columns"]]:
            for label in holder.get("tags", []):
                if label["labelType"] != "Manual":
                    self.live("tags", label["tagFQN"])
        for owner in table.get("owners", []):
            if not owner.get("inherited"):
                self.by_id(owner["type"] + "s", owner["id"])

    def parent_of_case(self, case):
        _, _, table, *column = case["entityLink"][1:-1].split("::")
        definition = self.live("dataQuality/testDefinitions", case["testDefinition"])
        declared = {parameter["name"] for parameter in definition["parameterDefinition"]}
        require({value["name"] for value in case["parameterValues"]} <= declared, "undeclared parameter")
        require(definition["entityType"] == ("COLUMN" if column else "TABLE"), "wrong entity type")
        parent = below(table, column[1]) if column else table
        require(parent in {table} | self.columns_of(self.live("tables", table)), f"no column {parent}")
        return parent

    def shown(self, entity, request):
        asked = set(request.query.get("fields", "").split(","))
        return {key: value for key, value in entity.items() if key in asked or key not in ON_REQUEST}

    def mark(self, entity, deleted):
        inside = (entity["fullyQualifiedName"] + ".",)
        for one in [entity, *(case for fqn, case in self.cases.items() if fqn.startswith(inside))]:
            one["deleted"] = deleted

    @route("GET", "/api/v1/system/version")
    def version(self, _):
        return 200, {"version": "2.0.0"}

    @route("GET", ANY + "/name/([^/]+)")
    def get(self, request, collection, fqn):
        entity = self.store[collection].get(fqn) if request.query.get("include") == "all" else None
        return 200, self.shown(entity or self.live(collection, fqn), request)

    @route("GET", "/api/v1/tables")
    def list_tables(self, request):
        schema, start = request.query["databaseSchema"], int(request.query.get("after", "=+0")[2:])
        tables = [self.tables[fqn] for fqn in sorted(self.alive("tables")) if fqn.startswith(schema + ".")]
        paging = {"after": f"=+{start + PAGE}"} if start + PAGE < len(tables) else {}
        return 200, {"data": [self.shown(one, request) for one in tables[start:][:PAGE]], "paging": paging}

    @route("PUT", ANY)
    def put(self, request, collection):
        (model, field, parents), new = COLLECTIONS[collection], copy.deepcopy(request.body)
        conform(model, new)
        parent = self.live(parents, new[field])["fullyQualifiedName"] if field else None
        fqn = below(self.parent_of_case(new) if collection == CASES else parent, new["name"])
        old = self.store[collection].get(fqn, {})
        require(not old.get("deleted"), "restore it first")
        new |= {"id": old.get("id", str(uuid.uuid4())), "fullyQualifiedName": fqn, "deleted": False}
        if collection == "tables":
            self.check_table(new)
        keep_edits(new, old, self.by_bot)
        new |= {kept: old[kept] for kept in ("owners", "testCaseResult") if old.get(kept)}
        if old.get("tableConstraints"):
            new.setdefault("tableConstraints", old["tableConstraints"])
        self.store[collection][fqn] = new
        return 200 if old else 201, new

    @route("PATCH", ANY + "/([^/]+)")
    def patch(self, request, collection, wanted):
        require(request.headers["content-type"] == "application/json-patch+json", "wrong type", 415)
        entity = self.by_id(collection, wanted)
        for operation in request.body:
            require(operation["op"] == "add", "only setting a field is safe to repeat")
            holder, (*steps, last) = entity, operation["path"].split("/")[1:]
            for step in steps:
                holder = holder[int(step) if isinstance(holder, list) else step]
            holder[last] = operation["value"]
        for cleared in [field for field, value in entity.items() if value is None]:
            del entity[cleared]
        if collection == "tables":
            self.check_table(entity)
        require(len(entity.get("sourceHash", "")) <= 32, "the hash is too long")
        return 200, entity

    @route("PUT", ANY + "/restore")
    def restore(self, request, collection):
        self.mark(entity := self.by_id(collection, request.body["id"]), deleted=False)
        return 200, entity

    @route("DELETE", ANY + "/([^/]+)")
    def delete(self, request, collection, wanted):
        require(request.query == {"recursive": "true", "hardDelete": "false"}, "not a soft delete")
        self.mark(entity := self.by_id(collection, wanted), deleted=True)
        return 200, entity

    @route("PUT", "/api/v1/lineage")
    def put_edge(self, request):
        conform("lineage.addLineage.AddLineageRequest", request.body)
        edge = request.body["edge"]
        source, target = (self.by_id("tables", edge[end]["id"]) for end in ("fromEntity", "toEntity"))
        require(not source["deleted"] and not target["deleted"], "an end is deleted")
        for column in edge["lineageDetails"].get("columnsLineage", []):
            require(set(column["fromColumns"]) <= self.columns_of(source), f"bad source in {column}")
            require(column["toColumn"] in self.columns_of(target), f"bad target in {column}")
        self.edges[source["id"], target["id"]] = edge["lineageDetails"]
        return 200, None

    @route("GET", "/api/v1/lineage/getLineageEdge/([^/]+)/([^/]+)")
    def get_edge(self, _, *ends):
        require(ends in self.edges, "no such edge", 404)
        return 200, {"edge": self.edges[ends]}

    @route("DELETE", "/api/v1/lineage/table/([^/]+)/table/([^/]+)")
    def delete_edge(self, _, *ends):
        require(self.edges.pop(ends, None), "no such edge", 404)
        return 200, None

    @route("POST", f"/api/v1/{CASES}/testCaseResults/([^/]+)")
    def post_result(self, request, fqn):
        conform("tests.createTestCaseResult.CreateTestCaseResult", request.body)
        case, results = self.live(CASES, fqn), self.results.setdefault(fqn, [])
        require(all(one["timestamp"] != request.body["timestamp"] for one in results), "a repeat", 409)
        results.append(request.body)
        case["testCaseResult"] = max(results, key=lambda result: result["timestamp"])
        return 201, request.body
