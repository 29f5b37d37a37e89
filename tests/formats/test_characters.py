import json

import pytest

import mergescope
from mergescope import MergescopeError
from mergescope.formats.files import MemoryFile
from tests.formats.building import characters_file, ids, opened, trained


def configured(vocabulary, **config):
    files = {"vocab.json": vocabulary, "tokenizer_config.json": json.dumps(config).encode()}
    return mergescope.load([MemoryFile(name, data) for name, data in files.items()])


def test_each_character_is_a_token():
    tokenizer = opened(characters_file())
    assert ids(tokenizer, "a 中??<pad>") == [1, 5, 4, 8, 3, 3, 0, 2]
    assert tokenizer.decode([1, 5, 4, 8, 2], skip_special=True) == "a 中"
    assert tokenizer.encode_pair("a", "b").tolist() == [1, 5, 2, 6, 2]
    assert not tokenizer.pair_type_ids("a", "b").any()


def test_the_config_names_the_special_tokens():
    vocabulary = json.dumps({"a": 0, "[?]": 1, "GO": 2, "END": 5}).encode()
    tokenizer = configured(vocabulary, unk_token="[?]", bos_token={"content": "GO"}, eos_token="END")
    assert ids(tokenizer, "abGO") == [2, 0, 1, 2, 5]


def test_wav2vec2():
    tokenizer = opened(characters_file("|AB"))
    assert ids(tokenizer, "A Bc <unk> A") == [5, 4, 6, 3, 3, 5]
    assert tokenizer.decode([5, 4, 6]) == "A B"


def test_a_vocabulary_for_each_language():
    vocabulary = json.dumps({"en": {"<unk>": 0, "a": 1}, "fr": {"<unk>": 0, "é": 1}}).encode()
    assert ids(configured(vocabulary, target_lang="fr"), "aé") == [0, 1]
    with pytest.raises(MergescopeError, match="target_lang"):
        opened(vocabulary)


def test_a_lone_bpe_vocabulary_has_lost_its_merges():
    tokenizer = opened(json.dumps({token: i for i, token in enumerate(trained()[1])}).encode())
    assert tokenizer.token_bytes(tokenizer.token_to_id("Ġcat")) == b" cat"
    with pytest.raises(MergescopeError, match=r"merges\.txt"):
        tokenizer.encode("cat")


@pytest.mark.parametrize(
    "config", [{"tokenizer_class": "VitsTokenizer"}, {"tokenizer_class": "CanineTokenizer"}, {"do_lower_case": True}]
)
def test_what_is_not_implemented_is_refused(config):
    assert "does not implement" in configured(characters_file("|AB"), **config).refusal
