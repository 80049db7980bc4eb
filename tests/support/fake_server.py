"""An OpenAI-compatible server on loopback that answers as it is told."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Replies that never come: one sends nothing, and the other a blank line now and then, as proxies do.
SILENCE, TRICKLE = "silence", "trickle"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 10}


def answer(content="Rationale: Look about.\nAction: turn left", usage=USAGE, finish="stop", **more):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **more}}
    return 200, {"choices": [choice]} | ({"usage": usage} if usage else {})


class FakeServer(ThreadingHTTPServer):
    """It gives the replies of its `script` in turn, and then what `respond` makes of each request.

    A path that is in `pages` gets that page, and one in `routes` gets what that function makes of the request.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.respond = [], lambda request: answer()
        self.pages, self.routes = {}, {}
        self.requests, self.keys, self.connections = [], [], 0
        self.hung_up, self.over = threading.Event(), threading.Event()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):
            super().handle()
        self.server.hung_up.set()

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._send(404 if page is None else 200, page or {})

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.keys.append(self.headers["Authorization"])
        reply = server.script.pop(0) if server.script else server.routes.get(self.path, server.respond)(request)
        if reply == SILENCE:
            server.over.wait()
        elif reply == TRICKLE:
            self._begin(200, 10**6)
            while not server.over.wait(0.02):
                self.wfile.write(b"\n")
        else:
            self._send(*reply)

    def _send(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self._begin(status, len(body))
        self.wfile.write(body)

    def _begin(self, status, length):
        self.send_response(status)
        for header in [("Content-Type", "application/json"), ("Content-Length", length), ("Retry-After-Ms", 1)]:
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with FakeServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()
