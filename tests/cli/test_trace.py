import json

import mergescope
from mergescope.cli import trace_view
from tests.cli.running import JSON, run
from tests.pipeline.reference import SAMPLES

PROSE = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")
LONG = (PROSE * (600_000 // len(PROSE) + 1))[:600_000]


def test_only_the_start_of_a_long_text_is_traced(monkeypatch):
    sizes, trace = [], mergescope.Tokenizer.trace
    monkeypatch.setattr(
        mergescope.Tokenizer,
        "trace",
        lambda self, data, **options: sizes.append(len(data)) or trace(self, data, **options),
    )
    shown = run("trace", JSON, stdin=LONG)
    assert sizes == [trace_view._FIRST_EXCERPT_BYTES]
    assert f"{len(mergescope.load(JSON).encode(LONG)):,} tokens" in shown
    assert "about the first 65,536 bytes" in shown


def test_a_late_chunk_of_a_long_text_can_be_asked_for():
    chunks = mergescope.load(JSON).trace(LONG).chunks
    index = next(index for index in range(100_000, len(chunks)) if chunks[index].data.strip().isalpha())
    assert f"Chunk {index}  ␣{chunks[index].data.decode().strip()}" in run("trace", JSON, "--chunk", index, stdin=LONG)
    assert f"has {len(chunks):,} chunks" in run("trace", JSON, "--chunk", len(chunks), stdin=LONG, status=2)


def test_the_json_holds_every_piece_and_token():
    data = PROSE[:20_000].encode() + b'"\\\xff<|im_start|>'
    printed, trace = run("trace", JSON, "--json", stdin=data), mergescope.load(JSON).trace(data)
    json.dumps(printed, ensure_ascii=False).encode()  # It has no lone surrogate.
    assert [
        (bytes.fromhex(row["hex"]), row["start"], row["end"], row["added_token"], row["branch"])
        for row in printed["chunks"]
    ] == list(trace.chunks)
    assert [(row["id"], row["start"], row["end"], row["chunk"]) for row in printed["tokens"]] == [
        token[:4] for token in trace.tokens
    ]
    stepped = [token for row in printed["chunks"] for token in (row["steps"] or {"ids": [row["added_token"]]})["ids"]]
    assert stepped == printed["ids"] == trace.ids.tolist()
