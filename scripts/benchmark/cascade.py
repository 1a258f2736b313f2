"""A cascade that learns, over texts made from BANKING77, with gold standing in for the stronger model."""

import csv
import json
import random
import re
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .rig import Rig

BANKING77 = Path(__file__).resolve().parents[3] / "shared/data/banking77.csv"


def cascade(rig: Rig) -> Iterator[tuple[str, str, str, str]]:
    """CPU and memory of a cascade with --embedder local, at 50,000 and 200,000 rows, once each"""
    from huggingface_hub import snapshot_download

    model = snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["*.json", "model.safetensors"]
    )
    with BANKING77.open(encoding="utf-8", newline="") as file:
        source = list(csv.reader(file))[1:]
    chance = random.Random(1)
    drawn = chance.choices(source, k=rig.size(200_000))
    # A tenth of the words go, and a number makes each text one of its own.
    texts = [
        " ".join([*(word for word in row[-2].split() if chance.random() > 0.1), f"ref {number}"])
        for number, row in enumerate(drawn)
    ]
    asked: list[int] = []

    class Gold(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self) -> None:
            request = self.rfile.read(int(self.headers["content-length"]))
            asked.append(number := int(re.findall(rb"ref (\d+)", request)[-1]))
            message = {"content": json.dumps({"label": drawn[number][-1], "confidence": 1})}
            body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gold) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for rows in (len(texts) // 4, len(texts)):
            table = rig.folder / "texts.csv"
            with table.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([text] for text in ["text", *texts[:rows]])
            asked.clear()
            rig.clear()
            cost = rig.labelmill(
                *("--input", table, "--provider", "baseline", "--embedder", f"local:{model}"),
                *("--escalate_model", "gold", "--target_agreement", 0.95, "--threads", 4),
                *("--base_url", f"http://127.0.0.1:{server.server_port}/v1", "--no_auth"),
            )
            beside = f"in {cost.cpu:.0f} s of CPU, {1 - len(asked) / rows:.0%} of the calls saved"
            yield "Peak memory of a cascade", f"{rows:,} rows", f"{cost.megabytes:.0f} MB", beside
        server.shutdown()
