"""python -m benchmarks.untrained GGUF FOLDER: `untrained` on a 150,000 by 4,096 embedding, against one dequantizing.

GGUF gives the vocabulary, and must have at least 150,000 tokens. The models are written into FOLDER, and removed.
"""

import sys
import time
import tracemalloc
from pathlib import Path

import gguf
import numpy as np

import mergescope
from mergescope.formats.files import LocalFile

ROWS = 150_000
WIDTH = 4096
_DISTINCT_ROWS = 5000  # Repeated, since quantizing all the rows would take minutes.


def write_model(path: Path, kind: gguf.GGMLQuantizationType) -> np.ndarray:
    rows = np.random.default_rng(0).normal(size=(_DISTINCT_ROWS, WIDTH)).astype(np.float32)
    stored = np.tile(gguf.quantize(rows, kind).view(np.uint8), (ROWS // _DISTINCT_ROWS, 1))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("token_embd.weight", stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return stored


def main(vocabulary: str, folder: str) -> None:
    tokenizer = mergescope.load(vocabulary)
    path = Path(folder) / "untrained-benchmark.gguf"
    for name in "BF16", "Q8_0", "Q4_0":
        kind = gguf.GGMLQuantizationType[name]
        stored = write_model(path, kind)
        start = time.perf_counter()
        gguf.dequantize(stored, kind)
        once = time.perf_counter() - start

        start = time.perf_counter()
        result = mergescope.untrained(tokenizer, weights=[LocalFile(path)])
        ours = time.perf_counter() - start

        tracemalloc.start()
        mergescope.untrained(tokenizer, weights=[LocalFile(path)])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        path.unlink()
        print(f"{name}, {result.method}: {ours:.1f} s, {ours / once:.2f} times one dequantizing, {peak >> 20} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
