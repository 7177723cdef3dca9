"""A catalog on loopback: it records each request, and fails the ones that a test chooses."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

TOKEN = "tok-5ecret-71f3"


class Refused(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def require(holds, message, status=400):
    if not holds:
        raise Refused(status, message)


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    raw: bytes

    def __post_init__(self):
        self.path = urlsplit(self.target).path
        self.query = dict(parse_qsl(urlsplit(self.target).query))
        self.body = json.loads(self.raw) if self.raw else None
        self.line = f"{self.method} {unquote(self.target)}"


@dataclass
class Fault:
    """For requests whose line and body match `pattern`. With no status, the connection is closed."""

    pattern: str
    status: int | None = None
    message: str = "injected"
    times: int = 1
    # Whether the server acts on the request all the same.
    lands: bool = False
    headers: dict = field(default_factory=dict)
    # Called in place of answering at once.
    then: Callable | None = None


def route(method, pattern):
    def mark(function):
        function.route = method, re.compile(pattern)
        return function

    return mark


class Server:
    def __init__(self):
        self.requests, self.faults = [], []
        # Bodies that broke a rule, and errors of the mock itself. A test that ends with any fails.
        self.violations = []
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.catalog = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.http.shutdown()
        self.http.server_close()
        assert self.violations == []
        assert not any(TOKEN in request.target or TOKEN.encode() in request.raw for request in self.requests)

    def fail(self, *words, **named):
        self.faults.append(Fault(*words, **named))

    def hang(self):
        self.closing.wait(60)

    def take_writes(self):
        """The requests other than GET since the last call."""
        seen, self.taken = getattr(self, "taken", 0), len(self.requests)
        return [request for request in self.requests[seen:] if request.method != "GET"]

    def sent(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.line)]

    def authorize(self, request):
        require(request.headers.get("authorization") == f"Bearer {TOKEN}", "Not authorized", 401)

    def fault_for(self, request):
        text = f"{request.line} {request.raw.decode()}"
        for fault in self.faults:
            if fault.times and re.search(fault.pattern, text):
                fault.times -= 1
                return fault
        return None

    def answer(self, request):
        try:
            self.authorize(request)
            for handle in vars(type(self)).values():
                method, pattern = getattr(handle, "route", (None, None))
                if method == request.method and (found := pattern.fullmatch(request.path)):
                    return handle(self, request, *map(unquote, found.groups()))
            raise Refused(404, "no such route")
        except Refused as refusal:
            if refusal.status not in (401, 404) or (refusal.status, request.method) == (404, "PUT"):
                self.violations.append(f"{request.line}: {refusal.message}")
            return refusal.status, {"code": refusal.status, "message": refusal.message}
        except Exception as error:  # noqa: BLE001
            self.violations.append(f"{request.line}: {error!r}")
            return 400, {"message": repr(error)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        catalog = self.server.catalog
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        with catalog.lock:
            catalog.requests.append(request)
            fault = catalog.fault_for(request)
            status, body = catalog.answer(request) if not fault or fault.lands else (None, None)
            payload = json.dumps(body)
        if fault and fault.then:
            fault.then()
        if fault and not (fault.lands and fault.status == status):
            status, payload = fault.status, json.dumps({"message": fault.message})
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {"Content-Length": len(payload), **(fault.headers if fault else {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload.encode())

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
