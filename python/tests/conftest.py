import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Endpoint(ThreadingHTTPServer):
    """A chat endpoint on loopback that calls a text polite if it says please."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked = []
        self.delay = 0.0
        self.reply = lambda user: {"label": "polite" if "please" in user else "impolite", "confidence": 0.9}
        self.job = {"model": "m", "base_url": f"http://127.0.0.1:{self.server_port}/v1", "price": (1, 1)}

    def handle_error(self, request, address):
        """A client that was killed leaves broken connections."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        user = "\n".join(turn["content"] for turn in request["messages"] if turn["role"] == "user")
        self.server.asked.append(user)
        time.sleep(self.server.delay)
        message = {
            "role": "assistant",
            "content": json.dumps({"explanation": "x", **self.server.reply(user)}),
        }
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        body = json.dumps(
            {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if name.startswith(("OPENAI_", "LABELMILL_DATA")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-tests")


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def job(endpoint):
    return {"labels": ["polite", "impolite"], **endpoint.job}
