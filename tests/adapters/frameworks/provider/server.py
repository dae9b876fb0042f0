import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.adapters.frameworks.provider import anthropic, gemini, openai
from tests.adapters.frameworks.provider.rules import Refused
from tests.adapters.frameworks.provider.script import Outage


class Server(ThreadingHTTPServer):
    """Serves each script to the client that has its key.

    Attributes:
        refusals: Why each 400 was given. A client may hide one by trying again with less.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}
        self.kept = {}
        self.refusals = []

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self.serve_forever, args=[0.01])
        thread.start()
        try:
            yield self
        finally:
            self.shutdown()
            thread.join()
            self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = self.headers["x-api-key"] or self.headers["x-goog-api-key"]
        key = key or self.headers["authorization"].removeprefix("Bearer ")
        script, server = self.server.scripts[key], self.server
        routes = {
            "/v1/messages": lambda: anthropic.messages(script, body),
            "/v1/chat/completions": lambda: openai.chat(script, body),
            "/v1/responses": lambda: openai.responses(script, body, server.kept),
            "/v1/responses/compact": lambda: openai.compact(body),
            "generateContent": lambda: gemini.generate(script, body, stream=False),
            "streamGenerateContent": lambda: gemini.generate(script, body, stream=True),
        }
        try:
            self._send(200, routes[self.path.partition("?")[0].rpartition(":")[2]]())
        except Refused as refusal:
            server.refusals.append(str(refusal))
            self._fail(400, "invalid_request_error", str(refusal))
        except Outage:
            self._fail(500, "api_error", "an outage")

    def _fail(self, status, kind, message):
        self._send(status, {"type": "error", "error": {"type": kind, "message": message}})

    def _send(self, status, answer):
        kind, text = "application/json", json.dumps(answer)
        if isinstance(answer, list):
            names = [f"event: {event['type']}\n" if "type" in event else "" for event in answer]
            events = [f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, answer, strict=True)]
            end = "data: [DONE]\n\n" * ("choices" in answer[0])
            kind, text = "text/event-stream", "".join(events) + end
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
