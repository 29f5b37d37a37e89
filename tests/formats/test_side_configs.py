"""What the files beside a tokenizer add to it."""

import pytest

from mergescope import MergescopeError
from mergescope.loading import with_runtime
from tests.oracles.common import load

DOCUMENT = {
    "model": {"type": "BPE", "vocab": {"a": 0, "<s>": 1, "</s>": 2, "<end>": 3}, "merges": []},
    "added_tokens": [{"id": 4, "content": "<turn>", "special": True}],
}
VOCAB_TXT = b"[UNK]\n[CLS]\n[SEP]\na\n##a\n"


def test_roles_templates_stop_ids_and_sizes():
    tokenizer = load(
        "tokenizer.json",
        DOCUMENT,
        tokenizer_config={
            "eos_token": {"content": "<turn>"},
            "pad_token": "absent",
            "add_bos_token": True,
            "model_max_length": float("inf"),
            "chat_template": [{"name": "default", "template": "A"}, {"name": "tools", "template": "B"}],
        },
        special_tokens_map={"bos_token": "<s>"},
        generation_config={"eos_token_id": [3, 4, 99]},
        config={"text_config": {"vocab_size": 64}, "eos_token_id": 2},
    )
    about = tokenizer.spec.about
    assert tokenizer.spec.roles == {"bos": 1, "eos": 4}
    assert (about.stop_ids, about.embedding_rows) == ((4, 3, 99), 64)
    assert about.chat_templates == {"default": "A", "tools": "B"}
    assert about.stored.tokenizer_config["add_bos_token"]
    assert tokenizer.encode("a").tolist() == [0]


@pytest.mark.parametrize("broken", [b'{"eos_token": ', b"[]", b"\xff"])
def test_a_broken_config_stops_only_a_tokenizer_whose_ids_it_decides(broken):
    tokenizer = load("tokenizer.json", DOCUMENT, tokenizer_config=broken)
    assert any("tokenizer_config.json" in note for note in tokenizer.spec.about.notes)
    assert "tokenizer_config.json" in tokenizer.refusal
    assert with_runtime(tokenizer, "tokenizers").encode("a").tolist() == [0]
    with pytest.raises(MergescopeError, match=r"tokenizer_config\.json"):
        load("vocab.txt", VOCAB_TXT, tokenizer_config=broken)


def test_odd_settings_do_not_stop_a_tokenizer_json():
    odd = {"added_tokens_decoder": 5, "eos_token": [], "chat_template": [3], "bos_token": "\ud800"}
    tokenizer = load("tokenizer.json", DOCUMENT, tokenizer_config=odd, config={"vocab_size": "x", "eos_token_id": {}})
    assert (tokenizer.encode("a").tolist(), tokenizer.spec.about.stop_ids) == ([0], ())


def test_added_tokens_extend_a_loose_vocabulary():
    listed = {"7": {"content": "<x>", "special": True, "normalized": False}}
    tokenizer = load("vocab.txt", VOCAB_TXT, added_tokens={"new": 5}, tokenizer_config={"added_tokens_decoder": listed})
    assert tokenizer.encode("aa NEW <x>").tolist() == [1, 3, 4, 5, 7, 2]
    assert tokenizer.decode([3, 4, 5, 7], skip_special=True) == "aa new"
    with pytest.raises(MergescopeError, match="the limit is"):
        load("vocab.txt", VOCAB_TXT, added_tokens={"new": 2_000_000_000})
