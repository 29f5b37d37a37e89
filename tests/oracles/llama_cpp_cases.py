"""The models and texts on which llama.cpp's ids are recorded. The models are written by `gguf`, without mergescope.

To record again, with llama-cpp-python installed: python -m tests.oracles.llama_cpp_cases PRE...
"""

import json
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import gguf

RECORDED = Path(__file__).with_name("llama_cpp_ids.json")
SAMPLES = Path(__file__).parents[2] / "sample_models"
SAMPLE_NAMES = ["byte-level.gguf", "score-based.gguf"]
# These merge characters, with ▁ for a space. All the others merge bytes.
ON_CHARACTERS = {"gemma4", "sarvam-moe", "domyn-small", "mmbert", "whitespace", "soprano"}

TEXTS = [
    "Hello, it's I'M 'ſo camelCase HTTPServer éÉa e\u0301x x\u200cy",
    "1234567 x12y 3.14 ١٢٣٤ ½½½½   1",
    "a  b     c\t\td \n e\n\n\nf \r\n\r\n g.\n\nh!/\r\n/i\n  ",
    "f(x)=y `q` $5 ~a|b ...?! \x01\x01z [\u200ca <|endoftext|> x",
    "中文abcカタ 한국 ไทยa ㄅㄆx，。 😀😀 Привет नमस्ते",
    "<sentinel:12> IMGIMGABZ",
    "\n\n\n",
]
WHOLE_CHUNKS = ["Hello", "\n\n\n"]  # Tokens that no merge builds, so that only a lookup finds them.


def byte_alphabet():
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in visible]
    return {byte: chr(byte) for byte in visible} | {byte: chr(256 + place) for place, byte in enumerate(others)}


def write_model(path, pre):
    """Any two neighbours in the texts merge, so that a cut between them shows in the ids."""
    if pre in ON_CHARACTERS:
        spelled = [text.replace(" ", "▁") for text in (*TEXTS, *WHOLE_CHUNKS)]
        units = [f"<0x{byte:02X}>" for byte in range(256)] + sorted(set("".join(spelled) + "".join(spelled).lower()))
    else:
        alphabet = byte_alphabet()
        spelled = ["".join(alphabet[byte] for byte in text.encode()) for text in (*TEXTS, *WHOLE_CHUNKS)]
        units = list(alphabet.values())
    pairs = list(dict.fromkeys(pair for text in spelled for pair in pairwise(text)))
    markers = ["<unk>", "<|start|x>", "<|endoftext|>"]
    tokens = [*markers, *units, *("".join(pair) for pair in pairs), *spelled[len(TEXTS) :]]

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(pre if pre in ("gemma4", "whitespace") else "gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3] + [6 if token.startswith("<0x") else 1 for token in tokens[3:]])
    writer.add_token_merges([" ".join(pair) for pair in pairs])
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def model_for(name, folder):
    return SAMPLES / name if name in SAMPLE_NAMES else write_model(Path(folder) / "model.gguf", name)


def record(names):
    import llama_cpp

    lines = [f'"llama-cpp-python": "{llama_cpp.__version__}"']
    with tempfile.TemporaryDirectory() as folder:
        for name in [*SAMPLE_NAMES, *names]:
            model = llama_cpp.Llama(str(model_for(name, folder)), vocab_only=True, verbose=False)
            ids = [model.tokenize(text.encode(), add_bos=True, special=True) for text in TEXTS]
            lines.append(f"{json.dumps(name)}: {json.dumps(ids, separators=(',', ':'))}")
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1:])
