import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError
from mergescope.formats.gguf.pre import PRE
from mergescope.spec import Kind
from tests.formats.building import (
    BYTE_TOKENS,
    TEXTS,
    bert_keys,
    bpe_keys,
    gguf_file,
    id_pair_keys,
    ids,
    opened,
    rwkv_keys,
    spelled,
    spm_keys,
    t5_keys,
    trained,
)


def loaded(keys, **overrides):
    return opened(gguf_file(keys), **overrides)


def chunks(pre, text):
    """With every piece of the text a token, and merges to match, the tokens are the chunks."""
    parts = {text[i:j] for i in range(len(text)) for j in range(i + 1, len(text) + 1)}
    parts = sorted(part.replace(" ", "Ġ") for part in parts)
    merges = [f"{part[:cut]} {part[cut:]}" for part in parts for cut in range(1, len(part))]
    return "|".join(spelled(loaded({"model": "gpt2", "pre": pre, "tokens": parts, "merges": merges}), text))


@pytest.fixture(scope="module")
def gpt2():
    return loaded(bpe_keys())


@given(TEXTS)
def test_byte_level_agrees_with_tokenizers(gpt2, text):
    assert gpt2.decode(gpt2.encode(text)) == text
    if all(ord(character) < 0x800 for character in text):  # Further on, their Unicode versions differ.
        assert ids(gpt2, text) == trained()[0].encode(text).ids


@pytest.mark.parametrize("pre", sorted({rules: name for name, rules in PRE.items() if rules.byte_level}.values()))
def test_every_byte_level_pre_loses_nothing(gpt2, pre):
    tokenizer, text = gpt2.replace(split=PRE[pre].split), "It's 1234567 café,\r\n  日本語\tHelloWorld!  "
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize(
    ("pre", "expected"),
    [
        (None, "aB|'|S|Ġ|123|4"),
        ("gpt-2", "aB|'|S|Ġ1234"),
        ("llama-bpe", "aB|'S|Ġ|123|4"),
        ("qwen2", "aB|'S|Ġ|1|2|3|4"),
        ("gpt-4o", "a|B'S|Ġ|123|4"),
        ("tekken-num3", "a|B|'S|Ġ|1|234"),
        ("superbpe", "aB'SĠ|1|234"),
    ],
)
def test_pre_decides_the_chunks(pre, expected):
    assert chunks(pre, "aB'S 1234") == expected


def test_missing_and_unknown_pre():
    assert "pre is missing" in loaded(bpe_keys(pre=None)).spec.about.notes[0]
    keys = bpe_keys(pre="made-up")
    with pytest.raises(MergescopeError, match="made-up"):
        loaded(keys).encode("a")
    assert spelled(loaded(keys, pre="gpt-2"), "the cat") == spelled(loaded(keys, pattern=r" ?\w+"), "the cat")
    with pytest.raises(MergescopeError, match="Try llama-bpe"):
        loaded(keys, pre="llama_bpe")


def test_a_merge_may_pass_through_what_is_no_token():
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "abc"], "merges": ["a b", "ab c", "nospace", "Ġ b"]}
    assert [spelled(loaded(keys), text) for text in ("abc", "ab", "c b")] == [["abc"], ["a", "b"], ["b"]]


def test_scores_decide_merges_and_every_fragment_gets_a_space():
    tokenizer = loaded(spm_keys())
    assert spelled(tokenizer, "abc</s>bcé", True) == ["<s>", "▁ab", "c", "</s>", "▁", "bc", "<0xC3>", "<0xA9>"]
    assert tokenizer.decode(tokenizer.encode("abc é")) == "<s>abc é"
    assert spelled(loaded(spm_keys(add_space_prefix=False, add_bos_token=False)), "ab", True) == ["ab"]


def test_characters_by_rank():
    tokens = [*BYTE_TOKENS, "▁", "a", "▁a", "\n", "\n\n", "<bos>"]
    keys = {"model": "gemma4", "tokens": tokens, "merges": ["▁ a"], "bos_token_id": 261, "add_bos_token": False}
    assert spelled(loaded(keys), "a a\n\nb", True) == ["<bos>", "a", "▁a", "\n\n", "<0x62>"]
    assert spelled(loaded(keys | {"metaspace.prepend_scheme": "first"}), "a") == ["▁a"]
    assert spelled(loaded(keys | {"model": "gpt2", "pre": "mmbert"}), "a\na  a") == ["▁a", "\n", "▁a", "▁", "▁a"]
    assert spelled(loaded(keys | {"model": "whitespace", "pre": "whitespace"}), " a\n a") == ["a", "a"]


def test_word_piece():
    tokenizer = loaded(bert_keys())
    assert spelled(tokenizer, "Un\u200bable CAFÉ!中$unx") == ["▁un", "able", "▁cafe", "▁!", "▁中", "▁$", "[UNK]"]
    assert tokenizer.encode_pair("un", "!").tolist() == [1, 3, 2, 6, 2]
    assert tokenizer.pair_type_ids("un", "!").tolist() == [0, 0, 0, 1, 1]
    assert spelled(loaded(bert_keys(**{"normalizer.lowercase": False})), "Un café") == ["▁Un", "[UNK]"]


@pytest.mark.parametrize(
    ("prefix", "squeeze", "expected"),
    [(False, False, "▁ ab ▁ ▁ <unk> ▁"), (True, False, "▁ ▁ ab ▁ ▁ <unk> ▁"), (False, True, "▁ ab ▁ <unk>")],
)
def test_unigram_spaces(prefix, squeeze, expected):
    tokenizer = loaded(t5_keys(add_space_prefix=prefix, remove_extra_whitespaces=squeeze))
    assert spelled(tokenizer, " ab  xy ", True) == [*expected.split(), "</s>"]


def test_rwkv():
    assert ids(loaded(rwkv_keys()), b"abc\nabc\\\t\xff<s>") == [258, 257, 100, 259, 256, 0]


def test_id_pairs():
    tokenizer = loaded(id_pair_keys())
    assert ids(tokenizer, b"   ab<|user|>b\xff\0") == [262, 261, 2, 264, 4]
    assert len(ids(tokenizer, "<unk>")) == 5
    assert "earlier ids" in loaded(id_pair_keys(merges=["101 102", "36 260", "36 36", "259 4", "9999 1"])).refusal


@given(st.binary(max_size=20))
def test_id_pairs_round_trip_any_bytes(data):
    tokenizer = loaded(id_pair_keys())
    assert tokenizer.decode_bytes(tokenizer.encode(data)) == data


def test_the_longest_special_token_claims_its_place_first():
    tokenizer = loaded(bpe_keys([("xy", 4), ("yzz", 3)]))
    assert spelled(tokenizer, "xyzz") == ["x", "yzz"]
    assert spelled(tokenizer, "xyzz", parse_special=False) == ["xy", "z", "z"]


@pytest.mark.parametrize(
    ("others", "text", "kind"),
    [
        ([], "</s>", Kind.CONTROL),
        (["<|tool_response>"], "</s>", Kind.NORMAL),
        ([], "<|end|>", Kind.CONTROL),
        (["<|call|>", "<|return|>"], "<|end|>", Kind.USER_DEFINED),
        ([], "<|channel|>", Kind.USER_DEFINED),
        ([], "<fim_middle>", Kind.CONTROL),
        ([], "<|user|>", Kind.NORMAL),
    ],
)
def test_tokens_are_retyped_by_name(others, text, kind):
    spec = loaded(bpe_keys([(other, 1) for other in [*others, text]])).spec
    assert spec.vocabulary.kinds[-1] == kind
    assert spec.about.stored.header.values["tokenizer.ggml.token_type"][-1] == Kind.NORMAL


def test_phi3_strips_after_special_tokens():
    keys = spm_keys([("<|endoftext|>", 3), ("<|end|>", 3)], add_space_prefix=False)
    assert spelled(loaded(keys), "<|end|>\na") == ["<|end|>", "<0x0A>", "a"]
    assert spelled(loaded(keys | {".general.name": "Phi-3"}), "<|end|>\na<s> ") == ["<|end|>", "a", "<s>", "▁"]


def test_a_token_ends_at_nul_and_an_empty_one_is_renamed():
    tokenizer = loaded(spm_keys([("x\0y", 1), ("", 1)]))
    assert [tokenizer.id_to_token(token) for token in (267, 268)] == ["x", "[EMPTY_268]"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"bos_token_id": 9999}, None),
        ({"bos_token_id": ("u64", 1)}, "runtime-refuses"),
        ({"token_type": ("u32", spm_keys()["token_type"])}, "runtime-refuses"),
        ({"tokens": [*spm_keys()["tokens"][:-1], "b"]}, "duplicate-token"),
    ],
)
def test_faults_that_leave_the_ids_defined(change, code):
    tokenizer = loaded(spm_keys(**change))
    assert ids(tokenizer, "a") == [1, 261]
    assert [refusal.code for refusal in tokenizer.spec.about.stored.refusals] == ([code] if code else [])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (spm_keys(model="plamo2"), "plamo2"),
        (spm_keys(model="replit"), "replit"),
        (spm_keys(model=None), "no tokenizer.ggml.model"),
        (spm_keys(scores=[0.0]), "1 entries for 267 tokens"),
        (spm_keys(scores=[float("nan")] * 267), "not a number"),
        (spm_keys(model="gpt2", pre="made-up"), "no merges"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name_and_can_be_browsed(keys, cause):
    tokenizer = loaded(keys)
    assert tokenizer.token_to_id("▁ab") == 262
    with pytest.raises(MergescopeError, match=cause):
        tokenizer.encode("a")


def test_templates_and_stop_ids():
    templates = {
        ".tokenizer.chat_template": "a",
        ".tokenizer.chat_template.tools": "b",
        ".tokenizer.chat_templates": ["x"],
    }
    about = loaded(spm_keys([("<|im_end|>", 3)], eos_token_id=2, **templates)).spec.about
    assert about.chat_templates == {"default": "a", "tools": "b"}
    assert (about.stop_ids, about.stored.end_of_generation) == ((2,), (2, 267))
