"""The loop that a notebook would have: asyncio and OpenAI's SDK, with no log or metrics.

sdk_peer.py BASE_URL INPUT IN_FLIGHT
"""

import asyncio
import csv
import json
import sys
from typing import TextIO

from openai import AsyncOpenAI

SYSTEM = "Give the word class of the node as JSON with a label, an explanation and a confidence. " * 20


async def label(url: str, source: TextIO, in_flight: int) -> list[str]:
    rows, client = csv.DictReader(source, delimiter=";"), AsyncOpenAI(base_url=url, api_key="none")
    labels = []

    async def work() -> None:
        for row in rows:
            shown = json.dumps({key: row[key] for key in ("leftContext", "node", "rightContext")})
            reply = await client.chat.completions.create(
                model="m",
                messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": shown}],
            )
            labels.append(json.loads(reply.choices[0].message.content or "")["label"])

    await asyncio.gather(*(work() for _ in range(in_flight)))
    return labels


if __name__ == "__main__":
    with open(sys.argv[2], newline="") as source:
        asyncio.run(label(sys.argv[1], source, int(sys.argv[3])))
