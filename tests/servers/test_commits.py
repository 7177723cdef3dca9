"""Commits that a store refuses, or carries out late. The store is a stand-in, to choose its answers."""

import hashlib
import re
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

VACUUM = ("vacuum", "d", "--retain", "0s", "--force")


def entry(version, table="t"):
    return f"lake/main/s/{table}/_delta_log/{version:020}.json"


class Store(ThreadingHTTPServer):
    """Just enough of S3, with one bucket."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.answers, self.held = {}, {}, {}
        self.born = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def hold(self, name, *statuses):
        """Answers the puts of a name with these statuses, the last for good. None lets a put through."""
        self.answers[name] = list(statuses)

    def land(self):
        """Carries out the first put that was held, unless its name is taken by now."""
        self.answers.clear()
        self.objects = self.held | self.objects

    def tag(self, name):
        return f'"{hashlib.md5(self.objects[name]).hexdigest()}"'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def say(self, status, body=b"", **headers):
        self.send_response(status)
        headers |= {"Content_Length": len(body), "Last_Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def parse(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return unquote(url.path).removeprefix("/b/"), dict(parse_qsl(url.query, True)), body

    def do_PUT(self):
        store, (name, _, body) = self.server, self.parse()
        answers = store.answers.get(name, [None])
        if status := answers.pop(0) if len(answers) > 1 else answers[0]:
            store.held.setdefault(name, body)
            self.say(status)
        elif name in store.objects and self.headers.get("If-None-Match"):
            self.say(412)
        else:
            store.objects[name] = body
            self.say(200, ETag=store.tag(name))

    def do_POST(self):
        names = re.findall("<Key>(.*?)</Key>", self.parse()[2].decode())
        for name in names:
            self.server.objects.pop(name, None)
        deleted = "".join(f"<Deleted><Key>{name}</Key></Deleted>" for name in names)
        self.say(200, f"<DeleteResult>{deleted}</DeleteResult>".encode())

    def do_GET(self):
        store, (name, query, _) = self.server, self.parse()
        if "list-type" in query:
            self.say(200, self.listing(query).encode())
        elif name not in store.objects:
            self.say(404)
        elif part := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            whole, first = store.objects[name], int(part[1])
            last = min(int(part[2]), len(whole) - 1)
            span = f"bytes {first}-{last}/{len(whole)}"
            self.say(206, whole[first : last + 1], ETag=store.tag(name), Content_Range=span)
        else:
            self.say(200, store.objects[name], ETag=store.tag(name))

    do_HEAD = do_GET

    def listing(self, query):
        """Each file seems to be as old as the store, so that only a short retention reaches it."""
        store, prefix, after = self.server, query.get("prefix", ""), query.get("start-after", "")
        files, folders = [], set()
        for name, body in sorted(store.objects.items()):
            first, slash, _ = name.removeprefix(prefix).partition("/")
            if not name.startswith(prefix) or name <= after:
                continue
            if slash and "delimiter" in query:
                folders.add(f"<CommonPrefixes><Prefix>{prefix}{first}/</Prefix></CommonPrefixes>")
            else:
                facts = f"<Key>{name}</Key><Size>{len(body)}</Size><LastModified>{store.born}</LastModified>"
                files.append(f"<Contents>{facts}</Contents>")
        return f"<ListBucketResult>{''.join(files + sorted(folders))}</ListBucketResult>"


@pytest.fixture
def store(site):
    """An empty lake, and a file with one good row and one for the quarantine."""
    with Store() as store:
        threading.Thread(target=store.serve_forever, args=(0.02,), daemon=True).start()
        site.env |= {
            "INGESTIA_LAKE": "s3://b/lake",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.server_port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
        }
        site.define({"k": "int"}, {"path": "../in"}, "append")
        site.write("in/1.csv", "k\n1\nx\n")
        yield store
        store.shutdown()


@pytest.fixture
def loaded(site, store):
    """That file is loaded, and a second one waits."""
    site.apply()
    site.write("in/2.csv", "k\n2\ny\n")
    return store


def content(site):
    """The table's rows, and the files of those in quarantine."""
    queries = "SELECT k AS v FROM s.t ORDER BY 1", "SELECT _source_file AS v FROM s.t_quarantine ORDER BY 1"
    return [[row["v"] for row in site.run("query", sql)["rows"]] for sql in queries]


BOTH = [[1, 2], ["in/1.csv", "in/2.csv"]]


@pytest.mark.parametrize("status", [409, 412])
def test_a_conflict_with_no_entry_behind_it_is_retried(site, loaded, status):
    loaded.hold(entry(1), status, status, None)
    assert site.apply()["inserted"] == 1 and content(site) == BOTH


def test_a_refused_commit_leaves_no_file(site, loaded):
    before = set(loaded.objects)
    loaded.hold(entry(1), 403)
    assert site.fails()[0] == "storage_denied" and set(loaded.objects) == before


@pytest.mark.parametrize("then", [409, 403])
def test_a_commit_that_lands_late_finds_its_files(site, loaded, then):
    loaded.hold(entry(1), 504, then)
    assert site.fails()[0] == "commit_in_doubt"
    loaded.land()
    assert site.apply() == {} and content(site) == BOTH


def test_vacuum_takes_the_version_of_a_commit_in_doubt_before_its_files(site, loaded):
    loaded.hold(entry(1), 409)
    assert site.fails()[0] == "commit_in_doubt"
    loaded.answers.clear()
    assert all(table["files_removed"] for table in site.run(*VACUUM)["tables"])
    loaded.land()
    assert site.apply()["inserted"] == 1 and content(site) == BOTH


def test_vacuum_leaves_the_files_of_a_first_commit_in_doubt(site, store):
    store.hold(entry(0), 409)
    assert site.fails()[0] == "commit_in_doubt"
    site.run(*VACUUM)
    store.land()
    assert site.apply() == {} and content(site) == [[1], ["in/1.csv"]]


def test_a_late_commit_to_the_quarantine_finds_the_files_that_its_sweep_wrote(site, loaded):
    site.apply()
    site.run("optimize", "d")
    loaded.hold(entry(3, "t_quarantine"), 409)
    told = site.run("quarantine", "discard", "d", "--file", "1.csv")
    assert [warning["code"] for warning in told["diagnostics"]] == ["put_off"]
    loaded.land()
    assert site.apply() == {} and content(site) == BOTH


def test_a_late_commit_of_optimize_finds_its_files(site, loaded):
    site.apply()
    loaded.hold(entry(2), 409)
    assert site.fails("optimize", "d")[0] == "commit_in_doubt"
    loaded.land()
    assert content(site) == BOTH
