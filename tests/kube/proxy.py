"""A loopback proxy that puts faults between a client and a real API server.

    with FaultProxy(server, tmp_path) as proxy:
        cluster = KubeCluster(proxy.kubeconfig)
        proxy.fail(500, when=is_watch, times=2)

A fault applies to the requests that `when` accepts, `times` times or until `heal()`.
"""

import contextlib
import json
import math
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import urllib3

from akelb_mocks.clusters import write_kubeconfig


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    at: float  # monotonic


def anything(request):
    return True


def is_watch(request):
    return "watch" in request.query


def is_list(request):
    return "limit" in request.query


def is_later_page(request):
    return "continue" in request.query


def is_write(request):
    return request.method != "GET"


def status(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected"}


@dataclass
class Fault:
    act: object  # takes the handler
    when: object
    times: float


class FaultProxy:
    def __init__(self, server, directory):
        self.server = server
        self.requests = []
        self.dropped = []
        self.upstream = urllib3.PoolManager(ca_certs=str(server.ca_file), retries=False, maxsize=16)
        self.drops = lambda event: False
        self.watches = set()
        self.closed = threading.Event()
        self._faults = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.proxy = self
        port = self._http.server_port
        self.url = f"http://127.0.0.1:{port}"
        path = directory / f"proxy-{port}.kubeconfig"
        self.kubeconfig = write_kubeconfig(path, server.name, self.url, None, server.token)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()
        self.cut_watches()
        self.upstream.clear()

    def fail(self, code, when=anything, times=math.inf, body=None, retry_after=None, after=0):
        """Answers by itself, `after` seconds: with a Status, or with `body` (bytes, or anything for JSON)."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        answer = status(code) if body is None else body
        self._add(
            lambda handler: self.closed.wait(after) or handler.answer(code, answer, headers), when, times
        )

    def expire_watch(self, when=is_watch, times=1):
        """410 as the API server sends it to a watch: as an event, in a stream that began with 200."""
        event = json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n"
        self._add(lambda handler: handler.answer(200, event), when, times)

    def hang(self, when=anything, times=math.inf):
        """Neither passes the request on nor answers it."""
        self._add(lambda handler: self.closed.wait(), when, times)

    def lose_answer(self, when=is_write, times=1):
        """Passes the request on, and then closes the connection."""
        self._add(lambda handler: handler.send_upstream().read(), when, times)

    def delay(self, seconds, when=anything, times=math.inf):
        """With `when=is_later_page`, a slow paged list."""
        self._add(lambda handler: self.closed.wait(seconds) or handler.forward(), when, times)

    def drop_events(self, chosen):
        """Leaves out the watch events that `chosen` accepts, and notes them in `dropped`."""
        self.drops = chosen

    def silence_watches(self):
        """The watches that are open now stay open, and never carry another byte."""
        for handler in list(self.watches):
            handler.silent = True

    def cut_watches(self):
        for handler in list(self.watches):
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # it has just ended
                handler.reply.shutdown()

    def heal(self):
        with self._lock:
            self._faults.clear()
        self.drops = lambda event: False

    def seen(self, when=anything):
        return [request for request in list(self.requests) if when(request)]

    def action_for(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault.times > 0 and fault.when(request):
                    fault.times -= 1
                    return fault.act
        return Handler.forward

    def _add(self, act, when, times):
        with self._lock:
            self._faults.append(Fault(act, when, times))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    silent = False

    def serve(self):
        self.proxy = self.server.proxy
        self.close_connection = True
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        self.parsed = Request(self.command, url.path, dict(parse_qsl(url.query)), time.monotonic())
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):  # either side may hang up
            self.proxy.action_for(self.parsed)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        """Quiet: `requests` is the log."""

    def send_upstream(self):
        names = ("Accept", "Authorization", "Content-Type", "User-Agent")
        return self.proxy.upstream.request(
            self.command,
            self.proxy.server.url + self.path,
            body=self.body or None,
            headers={name: self.headers[name] for name in names if name in self.headers},
            preload_content=False,
        )

    def forward(self):
        self.reply = self.send_upstream()
        if not is_watch(self.parsed) or self.reply.status != 200:
            self.answer(self.reply.status, self.reply.data)
            return
        self.begin(200, {"Transfer-Encoding": "chunked"})
        self.proxy.watches.add(self)
        try:
            self.relay_events()
        finally:
            self.proxy.watches.discard(self)
            self.reply.close()
        if self.silent:
            self.proxy.closed.wait()
        else:
            self.wfile.write(b"0\r\n\r\n")

    def relay_events(self):
        for line in self.reply:
            if self.silent:
                return
            if self.proxy.drops(event := json.loads(line)):
                self.proxy.dropped.append(event)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))

    def answer(self, code, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(code, {"Content-Length": str(len(data)), **(headers or {})})
        self.wfile.write(data)

    def begin(self, code, headers):
        self.send_response(code)
        for name, value in {"Content-Type": "application/json", "Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
