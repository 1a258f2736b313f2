"""`onnx_peer.py MODEL.onnx TOKENIZER.json TABLE.csv VECTORS`: the `embed` example's work, done by onnxruntime.

It prints its seconds, and the lowest cosine between its vectors and those in VECTORS.
"""

import csv
import sys
import time

import numpy
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

# Texts are sorted by length, as sentence-transformers does, so that little is spent on padding.
BATCH = 32


def main(model: str, tokenizer_file: str, table: str, vectors_file: str) -> None:
    with open(table, encoding="utf-8", newline="") as file:
        texts = [row[0] for row in csv.reader(file)][1:]
    session = onnxruntime.InferenceSession(model)
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.padding = None
    tokenizer.truncation = Truncation(256)
    compiled = tokenizer.compile()
    theirs = numpy.fromfile(vectors_file, dtype="<f4").reshape(len(texts), -1)
    vectors = numpy.empty_like(theirs)

    start = time.perf_counter()
    tokens = [encoding.ids for encoding in compiled.encode_batch(texts)]
    order = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
    for first in range(0, len(order), BATCH):
        rows = order[first : first + BATCH]
        ids = numpy.zeros((len(rows), len(tokens[rows[-1]])), dtype=numpy.int64)
        mask = numpy.zeros_like(ids)
        for place, row in enumerate(rows):
            ids[place, : len(tokens[row])] = tokens[row]
            mask[place, : len(tokens[row])] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
        sums = (session.run(None, inputs)[0] * mask[:, :, None].astype("f4")).sum(axis=1)
        vectors[rows] = sums / numpy.linalg.norm(sums, axis=1, keepdims=True)
    print(time.perf_counter() - start, (vectors * theirs).sum(axis=1).min())


if __name__ == "__main__":
    main(*sys.argv[1:])
