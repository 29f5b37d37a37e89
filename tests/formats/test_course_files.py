"""minbpe's .model, subword-nmt's codes, vocab.json with merges.txt, and the SentencePiece models that we write."""

from itertools import pairwise

import pytest
import sentencepiece
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope import MergescopeError
from mergescope.formats.files import MemoryFile
from mergescope.formats.minbpe import reader as minbpe
from mergescope.formats.subword_nmt import reader as subword_nmt
from tests.oracles.common import train_sentencepiece
from tests.training.texts import PROBES, trained

# The example in minbpe's README.
MINBPE = "minbpe v1\n\n1\n<|end|> 300\n97 97\n256 97\n257 98\n"
ATTACHED = "#version: 0.2\ns t</w>\ne st</w>\nl o\nlo w\n"
OF_ITS_OWN = "e s\nes t\nest </w>\nl o\nlo w\n"


def opened(reader, text):
    return mergescope.Tokenizer(reader.read(MemoryFile("file", text.encode()), {}))


def cuts(tokenizer, text):
    return [tokenizer.id_to_token(token) for token in tokenizer.encode(text)]


@pytest.mark.parametrize("saved", [MINBPE, "\ufeff" + MINBPE.replace("\n", "\r\n") + "\r\n", MINBPE.rstrip()])
def test_minbpes_own_example(saved):
    assert opened(minbpe, saved).encode("aaabdaaabac<|end|>").tolist() == [258, 100, 258, 97, 99, 300]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("minbpe v2\n\n0\n", "version other than v1"),
        ("minbpe v1\n\n", "truncated"),
        ("minbpe v1\n\n2\n<a> 300\n", "truncated"),
        ("minbpe v1\n\n0\n97 256\n", "line 4 uses the id 256"),
        ("minbpe v1\n\n0\n97 b\n", "line 4 is not two ids"),
        ("minbpe v1\n\n1\n<a> 256\n97 97\n", "special token has the id 256"),
        ("minbpe v1\n\n0\n97 97\n" + "".join(f"{i} {i}\n" for i in range(256, 300)), "bytes in one token"),
        ("minbpe v1\n(a)b\n0\n", "capturing group"),
    ],
)
def test_a_bad_minbpe_model_is_named(saved, message):
    with pytest.raises(MergescopeError, match=message):
        opened(minbpe, saved).encode("a")


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (ATTACHED, ["low", "est</w>", "lo", "w</w>"]),
        (ATTACHED.replace("\n", " 7\r\n").partition("\n")[2], ["low", "est</w>", "lo", "w</w>"]),  # As fastBPE writes.
        (OF_ITS_OWN, ["low", "est</w>", "low", "</w>"]),
    ],
)
def test_where_the_end_of_a_word_is_marked(saved, expected):
    assert cuts(opened(subword_nmt, saved), " lowest  low\n") == expected


def merged(symbols, pairs):
    while found := [pair for pair in pairwise(symbols) if pair in pairs]:
        at = list(pairwise(symbols)).index(min(found, key=pairs.index))
        symbols[at : at + 2] = ["".join(symbols[at : at + 2])]
    return symbols


@given(st.text("elostw", min_size=1, max_size=12))
def test_codes_cut_a_word_as_the_papers_algorithm_does(word):
    for saved, symbols in (ATTACHED, [*word[:-1], word[-1] + "</w>"]), (OF_ITS_OWN, [*word, "</w>"]):
        pairs = [tuple(line.split()) for line in saved.splitlines()]
        assert cuts(opened(subword_nmt, saved), word) == merged(symbols, pairs)


@pytest.mark.parametrize(
    ("reader", "saved", "name"), [(minbpe, MINBPE, "copy.model"), (subword_nmt, ATTACHED, "copy.codes")]
)
def test_a_file_is_written_back_as_it_was(tmp_path, reader, saved, name):
    opened(reader, saved).save(tmp_path / name)
    assert (tmp_path / name).read_text() == saved


def test_tokenizers_runs_our_vocab_and_merges(tmp_path):
    source = trained("gpt2", "<|endoftext|>")
    source.save(tmp_path / "merges.txt")
    oracle = tokenizers.ByteLevelBPETokenizer(str(tmp_path / "vocab.json"), str(tmp_path / "merges.txt"))
    for copy in (lambda text: oracle.encode(text).ids), (lambda text: mergescope.load(tmp_path).encode(text).tolist()):
        assert list(map(copy, PROBES)) == [source.encode(text).tolist() for text in PROBES]


@pytest.mark.parametrize(
    "source",
    [
        lambda: trained("sentencepiece"),
        lambda: mergescope.load(MemoryFile("tokenizer.model", train_sentencepiece(model_type="unigram"))),
    ],
)
def test_sentencepiece_runs_the_model_that_we_write(tmp_path, source):
    source = source()
    source.save(tmp_path / "copy.model")
    oracle = sentencepiece.SentencePieceProcessor(str(tmp_path / "copy.model"))
    assert oracle.encode(PROBES) == [source.encode(text, False).tolist() for text in PROBES]
