"""vocab.txt, and vocab.json with merges.txt, against the tokenizers that `tokenizers` builds from them."""

import json
import random

import pytest
from tokenizers import AddedToken, BertWordPieceTokenizer, ByteLevelBPETokenizer, processors
from tokenizers.pre_tokenizers import ByteLevel

import mergescope
from mergescope import MergescopeError
from tests.oracles.common import seeds, text

BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def samples(count, *markers):
    rng = random.Random(count)
    return [text(rng) + rng.choice(["", *markers]) + text(rng) for _ in seeds(count)]


def write_bert(folder, lowercase):
    trainer = BertWordPieceTokenizer(lowercase=lowercase)
    trainer.train_from_iterator(samples(200)[:200], vocab_size=400, special_tokens=BERT_TOKENS, show_progress=False)
    return BertWordPieceTokenizer(*trainer.save_model(str(folder)), lowercase=lowercase)


def write_bpe(folder, special, **options):
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator(samples(200)[:200], vocab_size=500, special_tokens=special, show_progress=False)
    oracle = ByteLevelBPETokenizer(*trainer.save_model(str(folder)), **options)
    oracle.add_special_tokens([AddedToken(token, lstrip=token == "<mask>", special=True) for token in special])
    return oracle


def assert_same(folder, oracle, *markers):
    ours, texts = mergescope.load(folder), samples(60, *markers)
    assert [ids.tolist() for ids in ours.encode_batch(texts)] == [oracle.encode(sample).ids for sample in texts]
    want = oracle.encode(*texts[:2])
    assert (ours.encode_pair(*texts[:2]).tolist(), ours.pair_type_ids(*texts[:2]).tolist()) == (want.ids, want.type_ids)


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("with_config", [True, False])
def test_vocab_txt(tmp_path, lowercase, with_config):
    oracle = write_bert(tmp_path, lowercase)
    if with_config:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowercase}))
    assert_same(tmp_path, oracle, *BERT_TOKENS)


def test_gpt2_with_added_tokens(tmp_path):
    oracle = write_bpe(tmp_path, ["<|endoftext|>"], add_prefix_space=True)
    oracle.add_tokens(["[X]"])
    (tmp_path / "added_tokens.json").write_text(json.dumps({"[X]": oracle.token_to_id("[X]")}))
    (tmp_path / "tokenizer_config.json").write_text('{"add_prefix_space": true, "tokenizer_class": "GPT2Tokenizer"}')
    assert_same(tmp_path, oracle, "<|endoftext|>")


def test_roberta_is_known_by_its_first_tokens(tmp_path):
    oracle = write_bpe(tmp_path, ROBERTA_TOKENS)
    oracle.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    assert_same(tmp_path, oracle, " <mask>", "<pad>")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: (text + "\n\n").encode(),
    ],
)
def test_files_as_editors_save_them(tmp_path, resave):
    for name, write in (
        ("vocab.txt", lambda folder: write_bert(folder, lowercase=False)),
        ("merges.txt", lambda folder: write_bpe(folder, ["<|endoftext|>"])),
    ):
        (folder := tmp_path / name[0]).mkdir()
        oracle = write(folder)
        (folder / name).write_bytes(resave((folder / name).read_text("utf-8")))
        assert_same(folder, oracle)
        assert mergescope.load(folder).vocab_size == oracle.get_vocab_size()


@pytest.mark.parametrize(
    ("tokens", "merges", "config", "cause"),
    [
        (ByteLevel.alphabet(), "a b\nc\n", {}, "line 2 is not two tokens"),
        (["a", "\n", "a\n", "a\na"], "#version: 0.2\na \n\na\n a\n", {}, "hold a space or a newline"),
        (ByteLevel.alphabet(), "a b\n", {}, "has no token 'ab', which merge 0 needs"),
        (ByteLevel.alphabet(), "", {}, "an empty merges.txt"),
        (ByteLevel.alphabet(), "", {"tokenizer_class": "XLMTokenizer"}, "'XLMTokenizer'"),
        (["a", "b</w>", "ab</w>"], "a b</w>\n", {}, "is not byte-level"),
    ],
)
def test_what_cannot_be_run_is_named(tmp_path, tokens, merges, config, cause):
    (tmp_path / "vocab.json").write_text(json.dumps({token: at for at, token in enumerate(tokens)}))
    (tmp_path / "merges.txt").write_text(merges)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(MergescopeError, match=cause):
        mergescope.load(tmp_path).encode("a")
