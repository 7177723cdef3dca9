"""What `publish` remembers, in a lake that is a bucket."""

import json


def test_the_notes_of_what_was_published_are_in_the_bucket(site, bucket):
    site.env["INGESTIA_LAKE"] = f"{bucket.url}/lake"
    bucket.put("in/1.csv", "k\n1\n")
    for name in ("t", "u"):
        site.define({"k": "int"}, {"path": f"{bucket.url}/in"}, name=name)
    site.apply()

    def publish(*flags):
        told = site.run("publish", "datahub", "d", "--out", "out.json", *flags)
        return [table["status"] for table in told["tables"]]

    assert (publish(), publish()) == (["published"] * 2, ["unchanged"] * 2)
    assert any(key.startswith("lake/_ingestia/published/datahub-") for key in bucket.names())
    container = bucket.url.split("://")[1].split("@")[0]
    urn = f"urn:li:dataset:(urn:li:dataPlatform:delta-lake,{container}/lake/main/s/t,PROD)"
    assert json.loads((site.root / "out.json").read_text())[0]["entityUrn"] == urn
    (site.root / "d/u.yaml").unlink()
    assert publish("--prune") == ["unchanged", "pruned"]
