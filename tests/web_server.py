"""A loopback web server whose answers a test scripts."""

import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    stall: bool = False
    held: bool = False
    """The body follows once `closing` is set."""
    honours_conditions: bool = True


class WebServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers = {}
        self.statuses = []
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def serve(self, path, *answers):
        """Give these answers in turn, and the last one from then on."""
        self.answers[path] = [a if isinstance(a, Answer) else Answer(a) for a in answers]
        return f"http://127.0.0.1:{self.server_port}{path}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answers = self.server.answers.get(self.path.partition("?")[0], [Answer(status=404)])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        same = answer.honours_conditions and any(
            name in answer.headers and self.headers[condition] == answer.headers[name]
            for name, condition in (
                ("ETag", "If-None-Match"),
                ("Last-Modified", "If-Modified-Since"),
            )
        )
        self.server.requests.append((self.path, self.headers))
        self.server.statuses.append(304 if same else answer.status)
        self.send_response(self.server.statuses[-1])
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if answer.stall or answer.held:
            self.server.closing.wait(120)
        if not (same or answer.stall):
            self.wfile.write(answer.body[: answer.cut_after])

    def log_message(self, *_):
        pass
