"""What real stores do and MinIO does not, from a small S3 of the test's own."""

import http.server
import threading
import urllib.parse

import pyarrow as pa
import pytest
from deltalake import write_deltalake

ENTRY = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2024-01-01T00:00:00Z</LastModified><ETag>x</ETag></Contents>"


class Answers(http.server.BaseHTTPRequestHandler):
    """Lists in reverse order. It first throttles some requests, and then cuts some listings."""

    def do_GET(self):
        store, url = self.server, urllib.parse.urlsplit(self.path)
        query, key = (
            dict(urllib.parse.parse_qsl(url.query)),
            urllib.parse.unquote(url.path).removeprefix("/b/"),
        )
        if store.throttles:
            store.throttles -= 1
            self.answer(503, b"<Error><Code>SlowDown</Code></Error>")
        elif "list-type" in query:
            keys = sorted((key for key in store.objects if key.startswith(query["prefix"])), reverse=True)
            entries = "".join(ENTRY.format(key, len(store.objects[key])) for key in keys)
            is_cut, store.cuts = store.cuts > 0, store.cuts - 1
            self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode(), cut=20 * is_cut)
        elif key not in store.objects:
            self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
        elif asked := self.headers["range"]:
            whole, (first, last) = store.objects[key], map(int, asked.removeprefix("bytes=").split("-"))
            self.answer(206, whole[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(whole)}"})
        else:
            self.answer(200, store.objects[key])

    do_HEAD = do_GET

    def answer(self, status, body, headers=None, cut=0):
        self.send_response(status)
        usual = {"Content-Length": len(body), "ETag": "x", "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[: len(body) - cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def store(site):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Answers) as server:
        server.objects, server.throttles, server.cuts = {}, 0, 0
        site.env |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "AWS_REGION": "us-east-1"}
        site.env |= {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
        site.define({"k": "bigint"}, {"path": "s3://b/in/"}, "append")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_store_that_throttles_and_cuts_its_listings_is_asked_again(site, store):
    store.objects, store.throttles, store.cuts = {"in/1.csv": b"k\n1\n"}, 9, 2
    assert site.apply() == {"read": 1, "inserted": 1} and store.cuts < 0


def test_a_key_may_have_slashes_in_a_row(site, store):
    store.objects = {"in/a/1.csv": b"k\n1\n", "in/a//1.csv": b"k\n2\n", "in///1.csv": b"k\n3\n"}
    store.objects |= {"in/./1.txt": b"other", "in/a/../1.txt": b"other"}
    site.apply()
    assert site.select("k, _source_file")[1:] == [(2, "s3://b/in/a//1.csv"), (3, "s3://b/in///1.csv")]
    assert site.apply() == {}


def test_a_log_that_is_listed_out_of_order_is_read_in_order(site, store):
    for k in range(3):
        write_deltalake(site.root / "in", pa.table({"k": [k]}), mode="overwrite")
    store.objects = {str(path.relative_to(site.root)): content for path, content in site.files("in").items()}
    site.apply()
    assert site.select("k") == [(2,)]


def test_ways_of_signing_in_that_cannot_be_honoured_are_named(site, store):
    site.write("ingestia.yaml", {"storage_options": {"aws_role_arn": "arn:aws:iam::1:role/loader"}})
    code, text = site.fails()
    assert code == "storage_options" and "aws_role_arn" in text
    site.write("ingestia.yaml", {"storage_options": {"google_base_url": site.env["AWS_ENDPOINT_URL"]}})
    site.write("google.json", {"type": "external_account"})
    site.define({"k": "bigint"}, {"path": "gs://b/in/"}, "append")
    code, text = site.fails(GOOGLE_APPLICATION_CREDENTIALS="google.json")
    assert code == "storage_options" and "external_account" in text
