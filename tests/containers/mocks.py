"""Stand-ins on loopback: a scripted chat endpoint, and ROCK's admin service on top of podman."""

import email
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse


class Mock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self.path, self.headers, body)
        is_stream = isinstance(answer, list)
        events = answer if is_stream else []
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write((stream if is_stream else json.dumps(answer)).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Chat(Mock):
    """Has the next of `commands` run, by a tool if one is offered and else by a block, and then says `last`."""

    def __init__(self, commands, last="Done."):
        super().__init__()
        self.commands, self.last = commands, last

    def answer(self, path, headers, body):
        if not path.endswith("/chat/completions"):
            return {"data": []}
        request = json.loads(body)
        self.requests.append({**request, "key": headers["Authorization"]})
        messages = request["messages"]
        step = sum(message["role"] == "tool" for message in messages) + json.dumps(messages).count("[Output]")
        tools = [tool["function"]["name"] for tool in request.get("tools", [])]
        message, finish = {"role": "assistant", "content": self.last}, "stop"
        if step < len(self.commands) and tools:
            name = next(name for name in tools if name in ("bash", "exec", "shell"))
            arguments = json.dumps({"command": self.commands[step], "description": "The next step"})
            call = {"index": 0, "id": f"c{step}", "type": "function"}
            call["function"] = {"name": name, "arguments": arguments}
            message, finish = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        elif step < len(self.commands):
            message["content"] = f"```bash\n{self.commands[step]}\n```"
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        whole = {"id": "1", "created": 1, "model": request["model"]}
        if not request.get("stream"):
            return {
                **whole,
                "choices": [{"index": 0, "message": message, "finish_reason": finish}],
                "usage": usage,
            }
        return [
            {**whole, "choices": [{"index": 0, "delta": message}]},
            {**whole, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
        ]


def podman(*words, given=b""):
    return subprocess.run(["podman", *words], input=given, capture_output=True, check=False)


class Rock(Mock):
    """The paths, fields and envelope of rl-rock 1.11. A sandbox is alive when it is asked the second time."""

    def answer(self, path, headers, body):
        url = urlparse(path)
        if url.path == "/":
            return {"message": "hello, ROCK!"}
        action = url.path.removeprefix("/apis/envs/sandbox/v1/")
        if action == "upload":
            form = email.message_from_bytes(
                f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body
            )
            parts = form.get_payload()
            fields = {part.get_param("name", header="content-disposition"): part for part in parts}
            request = {name: part.get_payload(decode=True) for name, part in fields.items()}
        else:
            request = json.loads(body) if body else {name: one for name, [one] in parse_qs(url.query).items()}
        self.requests.append((action, request))
        result = getattr(self, action)(**request)
        return (
            {"status": "Success", "result": result}
            if result
            else {"status": "Failed", "error": "no such image"}
        )

    def start_async(self, image, memory, cpus, auto_clear_time_minutes, startup_timeout):
        started = podman(
            "run", "-d", "--pull=never", f"--memory={memory}", "--network=none", image, "sleep", "600"
        )
        return started.returncode == 0 and {"sandbox_id": started.stdout.decode().strip()}

    def get_status(self, sandbox_id):
        is_alive = self.requests.count(("get_status", {"sandbox_id": sandbox_id})) > 1
        return {"is_alive": is_alive, "status": {"image_pull": {"status": "success", "message": ""}}}

    def upload(self, sandbox_id, target_path, file):
        script = 'mkdir -p "$(dirname "$0")" && cat >"$0"'
        return {
            "success": podman(
                "exec", "-i", sandbox_id, "sh", "-c", script, target_path, given=file
            ).returncode
            == 0
        }

    def execute(self, sandbox_id, command, timeout=1200):
        ran = podman("exec", sandbox_id, *command)
        return {"stdout": ran.stdout.decode(), "stderr": ran.stderr.decode(), "exit_code": ran.returncode}

    def stop(self, sandbox_id):
        podman("rm", "--force", "--time=0", sandbox_id)
        return f"{sandbox_id} stopped"
