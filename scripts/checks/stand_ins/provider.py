"""A provider on loopback that gives any request an answer that fits its schema."""

import json
import re
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

USAGE = {"prompt_tokens": 200, "completion_tokens": 20, "input_tokens": 200, "output_tokens": 20}
ANY_LABEL = {"properties": {"label": {"type": "string"}, "confidence": {"type": "number"}}}


class Provider(ThreadingHTTPServer):
    """It speaks OpenAI's chat dialect and Anthropic's. `known` gives the label of some texts."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, known: Mapping[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.known = known
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def answer(self, request: dict[str, Any]) -> str:
        if "JSON" not in json.dumps(request):
            return r"The answer is \boxed{42}."
        schema = find_schema(request) or ANY_LABEL
        content = request["messages"][-1]["content"]
        parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        prompt = "\n".join(parts)
        # Examples come before the row, so the last of the known texts is the row's.
        text = max(self.known, key=prompt.rfind)
        answer = {name: fitting(field, self.known[text]) for name, field in schema["properties"].items()}
        if nodes := re.findall(r'"node": ?("[^"]*")', prompt):
            answer |= {"node_echo": json.loads(nodes[-1]), "span_source": "node"}
        return json.dumps(answer)


def find_schema(value: object) -> dict[str, Any] | None:
    """Each dialect keeps it somewhere else."""
    if not isinstance(value, dict):
        return None
    return value if "properties" in value else next(filter(None, map(find_schema, value.values())), None)


def fitting(schema: dict[str, Any], label: str) -> object:
    """A value that the schema allows: the label, if that is one."""
    if "anyOf" in schema:
        return fitting(schema["anyOf"][0], label)
    if "enum" in schema:
        return label if label in schema["enum"] else schema["enum"][0]
    kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
    return {"string": label, "number": 0.9, "integer": 1, "boolean": True, "array": []}[kind]


class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1
    server: Provider

    def do_GET(self) -> None:
        self.send({"data": [{"id": "gpt-6-luna"}]})

    def do_POST(self) -> None:
        text = self.server.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if self.path.endswith("/messages"):
            self.send(
                {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": USAGE}
            )
        else:
            self.send({"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": USAGE})

    def send(self, reply: object) -> None:
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
