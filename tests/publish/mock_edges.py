"""The edge API, as its documentation tells it. Like the real one, it takes the same edge twice."""

import uuid

from mock_server import Server, require, route

TENANT = "33333333-3333-4333-8333-333333333333"
ENTITY_TYPES = {"table", "view", "pipeline", "dashboard"}
CHOICES = {
    "sourceEntityType": ENTITY_TYPES,
    "targetEntityType": ENTITY_TYPES,
    "lineageType": {"DIRECT", "INDIRECT", "DERIVED"},
    "lineageSource": {"PIPELINE", "QUERY_ANALYSIS", "MANUAL", "OPENMETADATA", "INTEGRATION"},
    "tenantId": {TENANT},
}
REQUIRED = {*CHOICES, "sourceEntityId", "sourceEntityFqn", "targetEntityId", "targetEntityFqn"}
OPTIONAL = {"columnLineage", "pipelineId", "pipelineRunId", "sqlQuery", "description", "confidence"}
OPTIONAL |= {"manual", "metadata", "tags", "createdBy"}


class Edges(Server):
    def __init__(self):
        super().__init__()
        self.edges, self.events = {}, []
        # A batch passes over what has such a name, and says `complaint` of each event.
        self.unwanted, self.complaint = set(), "job {} is not allowed"

    def active(self):
        return [edge for edge in self.edges.values() if edge["active"]]

    def pairs(self):
        """The active edges, with files called by their folder's name. A duplicate shows twice."""
        ends = ((edge["sourceEntityFqn"], edge["targetEntityFqn"]) for edge in self.active())
        return sorted((source.rsplit("/", 1)[-1], target) for source, target in ends)

    def create(self, edge):
        require(REQUIRED <= set(edge) <= REQUIRED | OPTIONAL, f"wrong fields in {edge}")
        require(all(edge[field] in choices for field, choices in CHOICES.items()), f"wrong value in {edge}")
        require(all(uuid.UUID(edge[f"{end}EntityId"]) for end in ("source", "target")), "bad id")
        for column in edge.get("columnLineage", []):
            require(set(column) == {"sourceColumn", "targetColumn", "transformation"}, f"bad {column}")
        stored = {**edge, "id": str(uuid.uuid4()), "active": True}
        self.edges[stored["id"]] = stored
        return stored

    def take(self, request, event):
        require(request.headers["x-tenant-id"] == TENANT, "wrong tenant")
        require(event["eventTime"] and event["producer"] and event["schemaURL"], "not an event")
        self.events.append(event)
        return len(event["inputs"]) * len(event["outputs"])

    @route("POST", "/v1/lineage/edges")
    def post(self, request):
        if request.body["targetEntityFqn"] in self.unwanted:
            return 422, {"message": "the target is locked"}
        return 201, self.create(request.body)

    @route("POST", "/v1/lineage/edges/batch")
    def post_batch(self, request):
        made = [self.create(edge) for edge in request.body if edge["targetEntityFqn"] not in self.unwanted]
        told = [{key: edge[key] for key in ("id", "sourceEntityFqn", "targetEntityFqn")} for edge in made]
        return 201, {"totalRequested": len(request.body), "totalCreated": len(made), "edges": told[::-1]}

    @route("GET", "/v1/lineage/edges/([^/]+)")
    def get(self, _, wanted):
        require(self.edges.get(wanted, {}).get("active"), "no such edge", 404)
        return 200, self.edges[wanted]

    @route("DELETE", "/v1/lineage/edges/([^/]+)")
    def delete(self, request, wanted):
        self.get(request, wanted)[1]["active"] = False
        return 200, None

    @route("DELETE", "/v1/lineage/entity/([^/]+)")
    def deactivate(self, request, entity):
        require(request.query == {"tenantId": TENANT}, "wrong tenant")
        edges = [edge for edge in self.active() if entity in (edge["sourceEntityId"], edge["targetEntityId"])]
        for edge in edges:
            edge["active"] = False
        return 200, {"entityId": entity, "deactivatedEdges": len(edges)}

    @route("POST", "/v1/lineage/openlineage")
    def post_event(self, request):
        return 200, {"status": "accepted", "edgesCreated": self.take(request, request.body)}

    @route("POST", "/v1/lineage/openlineage/batch")
    def post_events(self, request):
        jobs = [event["job"]["name"] for event in request.body]
        made = [self.take(request, one) for one in request.body if one["job"]["name"] not in self.unwanted]
        errors = [self.complaint.format(job) for job in jobs if job in self.unwanted]
        counts = {"totalEvents": len(jobs), "processedEvents": len(made), "totalEdgesCreated": sum(made)}
        return 200, {"status": "completed", **counts, "errors": errors}
