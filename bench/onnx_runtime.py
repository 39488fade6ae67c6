"""Embeds texts with ONNX Runtime on one core, for the benchmark to set Loom against.

Usage: onnx_runtime.py MODEL TOKENIZER, with a JSON array of texts as input. It prints JSON: the seconds that
the quicker of two batch sizes took, and the vectors.
"""

import json
import os
import sys
import time

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

TOKENS = 256
BATCH_SIZES = (1, 16)


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    tokenizer = Tokenizer.from_file(sys.argv[2]).compile()
    texts: list[str] = json.load(sys.stdin)

    def embed(batch: list[str]) -> NDArray[np.float32]:
        encodings = tokenizer.encode_batch(batch, padding=Padding(), truncation=Truncation(TOKENS))
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (session.run(None, inputs)[0] * mask[:, :, None].astype(np.float32)).sum(axis=1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def timed(size: int) -> tuple[float, list[list[float]]]:
        started = time.perf_counter()
        batches = [embed(texts[first : first + size]) for first in range(0, len(texts), size)]
        return time.perf_counter() - started, np.concatenate(batches).tolist()

    embed(texts[:1])
    seconds, vectors = min(timed(size) for size in BATCH_SIZES)
    json.dump({"seconds": seconds, "vectors": vectors}, sys.stdout)


if __name__ == "__main__":
    main()
