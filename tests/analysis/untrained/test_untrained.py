import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mergescope
from mergescope import MergescopeError
from mergescope.formats.files import LocalFile, MemoryFile
from tests.analysis.diagnose.planted import SAMPLES
from tests.analysis.untrained import models
from tests.analysis.untrained.models import PLANTED, SIZE, TURN_END, write_folder, write_gguf
from tests.cli.running import run

INPUT = "model.embed_tokens.weight"


def suspects(result):
    return sorted(token.id for token in result.tokens if token.suspect)


@pytest.fixture(scope="module")
def rows():
    return models.tied_rows([*PLANTED, *models.impossible_bytes()])


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0", "Q4_0"])
def test_planted_rows_are_found_in_every_type(tmp_path, rows, kind):
    result = mergescope.untrained(write_gguf(tmp_path / "model.gguf", {"token_embd.weight": rows}, kind))
    assert (suspects(result), result.method, result.not_ranked) == (PLANTED, "distance-to-unused", 13)
    assert [token.id for token in result.used] == [TURN_END]


def test_the_scores_and_neighbours_are_cosines(tmp_path, rows):
    result = mergescope.untrained(write_gguf(tmp_path / "model.gguf", {"token_embd.weight": rows}))
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    mean = rows[models.impossible_bytes()].mean(axis=0)
    assert np.allclose(result.scores, 1 - unit @ mean / np.linalg.norm(mean), atol=1e-5)
    assert [other for other, _ in result.neighbours(300, 5)] == np.argsort(-unit @ unit[300])[1:6].tolist()


def test_without_unused_rows_the_tightest_cluster_is_the_reference(tmp_path):
    untrained = list(range(1000, 1020))
    result = mergescope.untrained(write_folder(tmp_path / "model", [{INPUT: models.tied_rows(untrained)}]))
    assert (suspects(result), result.method) == (untrained, "distance-to-cluster")


def test_a_separate_output_layer_in_another_shard_makes_the_score_a_norm(tmp_path):
    shards = [{INPUT: models.shrunk_rows(PLANTED).astype(np.float16)}, {"lm_head.weight": models.random_rows(2)}]
    folder = write_folder(tmp_path / "model", shards)
    for source in folder, folder / "model-00001-of-00002.safetensors":
        result = mergescope.untrained(source)
        assert (suspects(result), result.method, result.tied) == (PLANTED, "norm", False)


def test_an_output_layer_that_is_a_copy_counts_as_tied(tmp_path, rows):
    path = write_gguf(tmp_path / "model.gguf", {"token_embd.weight": rows, "output.weight": rows}, "Q8_0")
    assert mergescope.untrained(path).tied


def test_a_marker_that_tuning_has_moved_is_no_alarm(tmp_path, rows):
    tuned = rows.copy()
    tuned[TURN_END] += 0.2 * models.random_rows(3)[0]
    assert run("untrained", write_gguf(tmp_path / "tuned.gguf", {"token_embd.weight": tuned})).count("only a little")
    base = write_gguf(tmp_path / "base.gguf", {"token_embd.weight": rows})
    assert "may not follow the turns" in run("untrained", base, status=1)


def test_the_command_counts_suspects_in_a_corpus(tmp_path, rows):
    path = write_gguf(tmp_path / "model.gguf", {"token_embd.weight": rows})
    word = mergescope.load(path).decode([1500])
    answer = run("untrained", path, "--corpus", "-", "--json", status=1, stdin=f"{word}\n{word}")
    assert {token["id"]: token["occurrences"] for token in answer["used"]} == {TURN_END: 0, 1500: 2}
    scores = [token["score"] for token in answer["tokens"]]
    assert (len(scores), scores) == (100, sorted(scores))


def test_only_the_embedding_is_read(tmp_path, rows):
    class Counting(LocalFile):
        bytes_read = 0

        def read(self, offset, length):
            self.bytes_read += length
            return super().read(offset, length)

    tensors = {"blk.0.ffn_up.weight": np.zeros((SIZE, 1024), np.float32), "token_embd.weight": rows}
    path = write_gguf(tmp_path / "model.gguf", tensors)
    file = Counting(path)
    mergescope.untrained(path, weights=[file])
    assert rows.nbytes <= file.bytes_read < 2 * rows.nbytes


def test_what_cannot_be_ranked_is_named(tmp_path, rows):
    cut = write_gguf(tmp_path / "cut.gguf", {"token_embd.weight": rows})
    os.truncate(cut, cut.stat().st_size - 1000)
    cases = {
        "comes with no weights": SAMPLES / "byte-level.gguf",
        "truncated": cut,
        "as type U32": write_folder(tmp_path / "packed", [{INPUT: rows.view(np.uint32)}]),
        "no embedding with about 4,096 rows": write_folder(tmp_path / "other", [{INPUT: rows[:100]}]),
        "not trained weights": write_folder(tmp_path / "zeros", [{INPUT: rows * 0}]),
    }
    for message, source in cases.items():
        with pytest.raises(MergescopeError, match=message):
            mergescope.untrained(source)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 120), st.sampled_from(b'0919-"[]{}\0\xff')), min_size=1, max_size=3))
def test_a_damaged_header_gives_a_result_or_a_message(changes):
    from safetensors.numpy import save

    data = bytearray(save({INPUT: models.tied_rows(PLANTED)}))
    for place, byte in changes:
        data[place] = byte
    tokenizer = mergescope.load(SAMPLES / "byte-level.json")
    try:
        result = mergescope.untrained(tokenizer, weights=[MemoryFile("model.safetensors", bytes(data))])
    except MergescopeError as error:
        assert "model.safetensors" in str(error) or "byte-level" in str(error) or INPUT in str(error)
    else:
        assert len(result.tokens) == 100
