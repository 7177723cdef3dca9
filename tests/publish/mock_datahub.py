"""DataHub's metadata service, as far as its client tells. Each proposal must pass the makers' own classes."""

import copy
import json

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.serialization_helper import pre_json_transform
from datahub.metadata.schema_classes import ASPECT_NAME_MAP
from datahub.metadata.urns import Urn
from mock_server import Server, require, route

TIME_SERIES = {"assertionRunEvent", "operation"}


def check_survives(sent, kept):
    """The classes pass over a misspelt key and a malformed URN, so both are checked here."""
    require(sent is not None, "a field is null")
    if isinstance(sent, dict):
        for key, value in sent.items():
            require(key in kept, f"unknown field {key}")
            check_survives(value, kept[key])
    elif isinstance(sent, list):
        for pair in zip(sent, kept, strict=True):
            check_survives(*pair)
    elif str(sent).startswith("urn:"):
        require(Urn.from_string(sent).urn() == sent, f"bad URN {sent}")


def conform(proposal, aspect):
    wrapper = MetadataChangeProposalWrapper.from_obj(copy.deepcopy(proposal))
    require(isinstance(wrapper, MetadataChangeProposalWrapper), f"unknown aspect {proposal['aspectName']}")
    require(wrapper.validate() and proposal["changeType"] == "UPSERT", f"invalid {proposal}")
    require(Urn.from_string(proposal["entityUrn"]).entity_type == proposal["entityType"], "wrong type")
    check_survives(aspect, pre_json_transform(wrapper.aspect.to_obj()))
    paths = [field["fieldPath"] for field in aspect.get("fields", [])]
    require(len(set(paths)) == len(paths), "a field's path repeats")


class DataHub(Server):
    def __init__(self):
        super().__init__()
        self.aspects, self.series = {}, {}
        # The URN and aspect of every proposal, in order.
        self.order = []

    def find(self, ending):
        (urn,) = {urn for urn, _ in self.aspects if urn.endswith(f"{ending},PROD)")}
        return urn

    def aspect(self, ending, name):
        return self.aspects.get((self.find(ending), name))

    def assertion(self, name):
        infos = {urn: info for (urn, aspect), info in self.aspects.items() if aspect == "assertionInfo"}
        (urn,) = (urn for urn, info in infos.items() if info["customProperties"]["name"] == name)
        return urn

    def events(self, urn):
        return [event for (of, _), event in sorted(self.series.items()) if of == urn]

    def removed(self):
        return {urn for (urn, name), value in self.aspects.items() if name == "status" and value["removed"]}

    @route("GET", "/config")
    def config(self, _):
        return 200, {"noCode": "true"}

    @route("GET", "/aspects/([^/(),]+)")
    def get(self, request, urn):
        name = request.query["aspect"]
        require(name not in TIME_SERIES and request.query["version"] == "0", "cannot be read")
        require((urn, name) in self.aspects, "not found", 404)
        record = ASPECT_NAME_MAP[name].RECORD_SCHEMA.fullname.replace(".pegasus2avro", "")
        return 200, {"version": 0, "aspect": {record: self.aspects[urn, name]}}

    @route("POST", "/aspects")
    def ingest(self, request):
        require(request.headers["x-restli-protocol-version"] == "2.0.0", "wrong protocol")
        require(request.body["async"] == "false", "proposals could overtake each other")
        field = {"ingestProposal": "proposal", "ingestProposalBatch": "proposals"}[request.query["action"]]
        proposals = request.body[field] if field == "proposals" else [request.body[field]]
        require(len(proposals) <= 200, "too many proposals", 413)
        for proposal in proposals:
            urn, name, text = proposal["entityUrn"], proposal["aspectName"], proposal["aspect"]["value"]
            require(text.isascii(), "the aspect stands for bytes, and is not ASCII")
            conform(proposal, aspect := json.loads(text))
            self.order.append((urn, name))
            if name in TIME_SERIES:
                self.series[urn, aspect["timestampMillis"]] = aspect
            else:
                self.aspects[urn, name] = aspect
        return 200, {"value": None}
