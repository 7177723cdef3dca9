"""Source files over HTTPS, from servers that do and do not take ranges."""

import gzip
import hashlib
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server, status = self.server, 200
        body, headers = server.contents.pop(0) if len(server.contents) > 1 else server.contents[0], {}
        server.requests.append(self.headers)
        if "sig=letmein" not in self.path:
            status, body = 403, b""
        elif server.takes_ranges:
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()}"'
            start, end = map(int, re.findall(r"\d+", self.headers["Range"]))
            headers["Content-Range"] = f"bytes {start}-{end}/{len(body)}"
            is_same = self.headers.get("If-Match", headers["ETag"]) == headers["ETag"]
            status, body = (206, body[start : end + 1]) if is_same else (412, b"")
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body) + server.lacks}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = server.lacks > 0

    def log_message(self, *_):
        pass


@pytest.fixture
def server(site, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.requests, server.takes_ranges, server.lacks = [], True, 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.url = f"https://127.0.0.1:{server.server_port}/in/a.csv.gz"
        site.env |= {"SSL_CERT_FILE": str(certificates / "ca.pem"), "SIG": "letmein"}
        site.secrets.append("letmein")
        site.define({"k": "int", "pad": "string"}, {"path": server.url + "?sig=${SIG}"}, "append")
        yield server
        server.shutdown()


def test_a_file_is_read_once_by_pinned_ranges(site, server):
    server.contents = [gzip.compress(b"k,pad\n" + (b"1," + b"x" * 997 + b"\n") * 9000, 0)]
    assert site.apply() == {"read": 9000, "inserted": 9000}
    assert ["If-Match" in request for request in server.requests] == [False, True, True, True]
    assert site.apply(SIG="letmein-anew") == {} and len(server.requests) == 5
    assert site.select("DISTINCT _source_file") == [(server.url,)]
    assert b"letmein" not in b"".join(site.files().values())


def test_without_an_etag_the_content_tells(site, server):
    server.contents, server.takes_ranges = [b"k,pad\n1,a\n"], False
    assert site.apply()["inserted"] == 1 and site.apply() == {}
    server.contents = [b"k,pad\n2,a\n"]
    assert site.fails(exits=1)[0] == "changed_file"


def test_what_goes_wrong_loads_nothing(site, server, certificates):
    server.contents = [b"k,pad\n1,a\n", b"k,pad\n2,a\n"]
    assert site.fails()[0] == "file_changed"
    assert site.fails(SIG="expired")[0] == "storage_denied"
    code, text = site.fails(SSL_CERT_FILE=str(certificates / "other.pem"))
    assert code == "storage_unreachable" and "certificate" in text
    server.takes_ranges, server.lacks = False, 4
    assert site.fails()[0] == "storage_unreachable" and not site.files()
