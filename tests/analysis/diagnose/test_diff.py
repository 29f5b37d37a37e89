import json
from itertools import product

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import mergescope
from mergescope.spec import About, Bpe, Spec, Vocabulary
from mergescope.strings import Strings
from tests.analysis.diagnose.planted import SAMPLES, added, bpe, document, edited, folder, id_of, spm, write

JSON, GGUF = SAMPLES / "byte-level.json", SAMPLES / "byte-level.gguf"


def checked(a, b):
    """The diff, once each of its witnesses has been seen to be true and short."""
    result = mergescope.diff(a, b)
    for witness in result.witnesses:
        assert result.a.encode(witness.text).tolist() == witness.ids_a != witness.ids_b
        assert result.b.encode(witness.text).tolist() == witness.ids_b
        assert len(witness.text) <= 20
    origins = [witness.origin for witness in result.witnesses]
    assert origins == sorted(origins)
    json.dumps(result.to_dict())
    return result


def stages(result):
    return sorted(witness.stage for witness in result.witnesses if witness.origin == "file")


def swapped(keys, name, i, j):
    return edited(keys, name, {i: keys[name][j], j: keys[name][i]})


@pytest.mark.parametrize(
    ("base", "change", "vocab", "stage"),
    [
        (bpe, lambda k: k | {"pre": None}, "identical", "split"),
        (bpe, lambda k: k | {"pre": "qwen2"}, "identical", "split"),
        (bpe, lambda k: k | {"merges": k["merges"][:3000] + k["merges"][3001:]}, "identical", "merge"),
        (bpe, lambda k: swapped(k, "merges", 2, 900), "identical", "merge"),
        (bpe, lambda k: edited(k, "token_type", {id_of("<|im_start|>"): 1}), "identical", "special"),
        (bpe, lambda k: swapped(k, "tokens", id_of("<|im_start|>"), id_of("<|im_end|>")), "moved", "special"),
        (bpe, lambda k: swapped(k, "tokens", 700, 800), "moved", "merge"),
        (bpe, lambda k: edited(k, "tokens", {3000: "qzqz"}), "renamed", "merge"),
        (
            bpe,
            lambda k: k | {"tokens": [*k["tokens"], "<x>"], "token_type": [*k["token_type"], 3]},
            "extended",
            "special",
        ),
        (bpe, lambda k: k | {"add_eos_token": True}, "identical", "wrap"),
        (spm, lambda k: k | {"scores": [-1000.0] * len(k["tokens"])}, "identical", "merge"),
        (spm, lambda k: k | {"add_space_prefix": False}, "identical", "normalize"),
        (spm, lambda k: k | {"add_bos_token": False}, "identical", "wrap"),
    ],
)
def test_one_fault_gives_one_witness_from_either_side(tmp_path, base, change, vocab, stage):
    healthy, broken = write(tmp_path / "a.gguf", base()), write(tmp_path / "b.gguf", change(base()))
    for result in checked(healthy, broken), checked(broken, healthy):
        assert (result.verdict, result.vocab, stages(result), result.unproven) == ("differs", vocab, [stage], ())


def test_each_of_several_faults_has_its_witness(tmp_path):
    keys = edited(bpe(), "token_type", {id_of("<|im_start|>"): 1})
    keys |= {"pre": None, "add_bos_token": True, "merges": keys["merges"][:-1]}
    result = checked(JSON, write(tmp_path / "b.gguf", keys))
    assert stages(result) == ["merge", "special", "split", "wrap"]
    assert any(witness.cause.endswith("because its `pre` is missing") for witness in result.witnesses)


@pytest.mark.parametrize(("a", "b"), [(JSON, GGUF), (SAMPLES / "score-based.gguf", SAMPLES / "tokenizer.bin")])
def test_a_perfect_conversion_is_the_same(a, b):
    result = checked(a, b)
    assert (result.verdict, result.vocab, stages(result)) == ("same", "identical", [])
    assert result.witnesses, "the runtimes have quirks"


def test_an_alias_of_pre_and_padding_change_nothing(tmp_path):
    size = len(bpe()["tokens"])
    padding = [f"[PAD{size + i}]" for i in range(200)]
    keys = bpe() | {"pre": "olmo", "tokens": bpe()["tokens"] + padding, "token_type": bpe()["token_type"] + [5] * 200}
    result = checked(GGUF, write(tmp_path / "b.gguf", keys))
    assert (result.verdict, result.vocab, result.vocabulary.added.count) == ("same", "extended", 200)
    assert result.draft.accepted is False
    assert "differ by 200" in result.draft.reason


def test_llama_cpp_accepts_a_draft_that_splits_differently(tmp_path):
    assert checked(GGUF, write(tmp_path / "b.gguf", bpe() | {"pre": None})).draft.accepted is True
    assert checked(GGUF, JSON).draft.accepted is None


def with_end_flag(content, **flags):
    content["added_tokens"][-1] |= flags


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        (lambda d: d.update(normalizer={"type": "NFC"}), "normalize"),
        (lambda d: d.update(normalizer={"type": "Lowercase"}), "normalize"),
        (lambda d: d["pre_tokenizer"].update(add_prefix_space=True), "normalize"),
        (lambda d: with_end_flag(d, rstrip=True), "special"),
        (lambda d: with_end_flag(d, single_word=True), "special"),
        (lambda d: d["added_tokens"].append(added(id_of("the"), "the")), "special"),
    ],
)
def test_witnesses_hold_in_the_real_library(tmp_path, change, stage):
    content = document()
    change(content)
    result = checked(folder(tmp_path, content), GGUF)
    assert stages(result) == [stage]
    changed, plain = (tokenizers.Tokenizer.from_file(str(path)) for path in (tmp_path / "tokenizer.json", JSON))
    witness = result.witnesses[0]
    assert (changed.encode(witness.text).ids, plain.encode(witness.text).ids) == (witness.ids_a, witness.ids_b)


def test_a_search_that_finds_nothing_is_not_called_same(tmp_path):
    content = document()
    content["normalizer"] = {"type": "Replace", "pattern": {"Regex": "(?<=q{30})z{30}"}, "content": ""}
    result = checked(JSON, folder(tmp_path, content))
    assert result.verdict == "unknown"
    assert "no text was found" in result.summary


@pytest.mark.parametrize("other", [JSON, GGUF])
@pytest.mark.parametrize("pattern", [r"\x00[\s\S]*", "q{30}z{30}", r"\A | \z"])
def test_a_files_own_step_is_never_taken_for_a_runtimes_habit(tmp_path, pattern, other):
    content = document() | {"normalizer": {"type": "Replace", "pattern": {"Regex": pattern}, "content": ""}}
    result = mergescope.diff(other, folder(tmp_path, content))
    assert (result.verdict, stages(result)) == ("differs", ["normalize"])


def test_the_cause_that_changes_most_text_comes_first(tmp_path):
    keys = spm() | {"add_bos_token": False, "add_space_prefix": False}
    result = checked(SAMPLES / "score-based.gguf", write(tmp_path / "b.gguf", keys))
    assert [witness.stage for witness in result.witnesses] == ["normalize", "wrap"]


def test_failing_on_a_text_comes_before_a_bos(tmp_path):
    keys = edited(spm(), "tokens", {id_of("<0x04>", spm()): "<gone>"}) | {"add_bos_token": False}
    assert "B fails on" in checked(SAMPLES / "score-based.gguf", write(tmp_path / "b.gguf", keys)).summary


def test_another_models_vocabulary_is_said_to_be_that():
    result = checked(GGUF, SAMPLES / "score-based.gguf")
    assert result.summary.startswith("A and B belong to different models")
    assert (len(result.witnesses), result.vocabulary.same_model, result.stop) == (1, False, "unknown")


def test_a_report_ends_with_the_command_that_makes_it():
    result = mergescope.diff(
        mergescope.load(JSON, dummy_space=True), mergescope.load(GGUF, dummy_space=True, pre="qwen2")
    )
    assert result.markdown().endswith("mergescope diff byte-level.json byte-level.gguf --dummy-space\n```\n")
    assert "B was also given `--pre=qwen2`" in result.markdown()


def test_files_that_fail_or_cannot_run(tmp_path):
    result = checked(GGUF, write(tmp_path / "a.gguf", bpe() | {"merges": None}))
    assert (result.verdict, result.vocab) == ("unknown", "identical")
    assert "no merges" in result.summary
    lacking = write(tmp_path / "b.gguf", edited(spm(), "tokens", {id_of("<0x04>", spm()): "<gone>"}))
    result = checked(SAMPLES / "score-based.gguf", lacking)
    assert result.verdict == "differs"
    [failure] = result.failures
    assert failure.startswith("B fails on `‹04›`, which the other encodes: ")


def test_unrelated_vocabularies():
    other = mergescope.train(
        ["совсем другой язык, другие слова " * 9, "еще один текст"], vocab_size=40, split="characters"
    )
    assert checked(JSON, other).vocab == "unrelated"


def test_the_share_of_a_corpus(tmp_path):
    (tmp_path / "corpus.txt").write_bytes(b"plain words\r\nin 1 line\r\n\r\nmore words\r\nand more")
    result = mergescope.diff(GGUF, write(tmp_path / "b.gguf", bpe() | {"pre": None}), corpus=tmp_path / "corpus.txt")
    assert (result.corpus.lines, result.corpus.affected, result.corpus.examples) == (4, 1, ("in 1 line",))
    assert "1 of 4 lines (25.0%)" in result.markdown()


def test_reports_show_a_token_as_text(tmp_path):
    keys = edited(bpe(), "tokens", {id_of("<|im_start|>"): "<i>`|**x"})
    result = mergescope.diff(GGUF, write(tmp_path / "b.gguf", keys))
    assert "<i>" not in result._repr_html_()
    rendered = pytest.importorskip("markdown_it").MarkdownIt().enable("table").render(result.markdown())
    assert "<i>" not in rendered
    assert "<td><code>&lt;i&gt;‹60›|**x</code></td>" in rendered


WORDS = ["".join(letters) for length in (2, 3, 4) for letters in product("ab", repeat=length)]
TEXTS = ["".join(letters) for length in range(1, 10) for letters in product("ab", repeat=length)]


def tiny(tokens, priorities, by_score):
    """A BPE over `a` and `b`. Each pair has a priority, or with `by_score` each token has."""
    pieces = Strings.of(token.encode() for token in tokens)
    scores = -np.array([priorities.get(token, 0) for token in tokens], float) if by_score else None
    rows = (
        []
        if by_score
        else [[*map(tokens.index, (*pair, "".join(pair)))] for pair in sorted(priorities, key=priorities.get)]
    )
    model = Bpe(None if by_score else np.array(rows, np.int32).reshape(-1, 3), "byte")
    vocabulary = Vocabulary(pieces, pieces, pieces, np.ones(len(tokens), np.uint8), scores)
    return mergescope.Tokenizer(Spec(About("tiny", "tiny", "tiny", "BPE"), vocabulary, model))


@st.composite
def near_twins(draw):
    tokens = [
        "a",
        "b",
        *draw(st.lists(st.sampled_from(WORDS[:12]) | st.sampled_from(WORDS), min_size=2, max_size=9, unique=True)),
    ]
    scores = {token: draw(st.integers(0, 6)) for token in tokens[2:]}
    pairs = [(x, y) for x in tokens for y in tokens if x + y in tokens]
    ranks = {pair: scores["".join(pair)] + draw(st.floats(0, 0.9)) for pair in pairs}
    first = tiny(tokens, scores, True) if draw(st.booleans()) else tiny(tokens, ranks, False)
    for pair in draw(st.lists(st.sampled_from(pairs), max_size=2, unique=True)) if pairs else ():
        ranks[pair] = draw(st.none() | st.floats(0, 7))
    return first, tiny(tokens, {pair: rank for pair, rank in ranks.items() if rank is not None}, False)


@settings(max_examples=60)
@given(near_twins())
def test_same_is_said_only_of_merges_that_agree_on_every_text(pair):
    agree = all(map(np.array_equal, *(tokenizer.encode_batch(TEXTS, threads=1) for tokenizer in pair)))
    verdict = mergescope.diff(*pair).verdict
    assert verdict in (("same", "unknown") if agree else ("differs",))
