import pytest
import tokenizers as hf
from hypothesis import given, settings
from hypothesis import strategies as st

import mergescope
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.loss import lost_share
from mergescope.corpus import Corpus
from tests.analysis.compare.models import NOVEL, SAMPLES
from tests.corpus.uploads import upload

BYTE_LEVEL = SAMPLES / "byte-level.json"
CHINESE = "今天的天气很好我们一起去公园散步吧" * 10


@pytest.fixture(scope="module")
def normalizing(tmp_path_factory):
    """Makes the byte-level sample, which has a token for everything, with a normalizer of `tokenizers`."""

    def made(normalizer):
        real = hf.Tokenizer.from_file(str(BYTE_LEVEL))
        real.normalizer = normalizer
        path = tmp_path_factory.mktemp("normalizing") / "tokenizer.json"
        real.save(str(path))
        return mergescope.load(path)

    return made


@pytest.fixture(scope="module")
def fusing(tmp_path_factory):
    """A Unigram that turns any run of Chinese into one unknown token, as T5's does."""
    real = hf.SentencePieceUnigramTokenizer()
    real.train_from_iterator([NOVEL], vocab_size=800, special_tokens=["<unk>"], unk_token="<unk>", show_progress=False)
    path = tmp_path_factory.mktemp("fusing") / "tokenizer.json"
    real.save(str(path))
    return mergescope.load(path)


def test_one_unknown_token_for_a_whole_document_is_marked_in_every_view(fusing):
    english = " ".join(NOVEL[5000:6000].split())
    pair = {"fusing": fusing, "bytes": BYTE_LEVEL}
    result = mergescope.compare(pair, text=english + CHINESE, documents=[english, CHINESE] * 10)
    lossy, faithful = result.statistics.summary()
    assert lossy["tokens"] < faithful["tokens"]
    assert lossy["unknown_rate"] < 0.01
    assert (lossy["lost_characters"], faithful["lost_characters"]) == (10 * len(CHINESE), 0)
    assert lossy["lost_share"] == result.alignment.lost_shares["fusing"] == len(CHINESE) / len(english + CHINESE)
    report = result.markdown()
    assert f"| Tokens | † {lossy['tokens']:,} | {faithful['tokens']:,} |" in report
    assert "| fusing | † " in report
    assert "| Against the fewest | – | – |" in report
    assert all("†" in result.figures()[name].svg() for name in ("aligned", "tokens", "lengths", "frequencies"))


@pytest.mark.parametrize(
    ("normalizer", "text", "share"),
    [
        (hf.normalizers.Replace(hf.Regex(r"\d"), ""), "ab12", 0.5),
        (hf.normalizers.Replace(hf.Regex(" +"), " "), "a   b", 0.4),
        (hf.normalizers.BertNormalizer(), "é字", 1 / 3),  # The spaces put around 字 do not make up for the accent.
        (hf.normalizers.Lowercase(), "ÀB", 0),
        (hf.normalizers.NFKC(), "ﬁ①e\u0301ｶﾞ", 0),
        (hf.normalizers.NFD(), "한국어 é", 0),
    ],
)
def test_what_a_normalizer_deletes_is_lost_and_what_it_respells_is_not(normalizing, normalizer, text, share):
    tokenizer = normalizing(normalizer)
    assert lost_share(tokenizer, text.encode(), tokenizer.encode(text, False)) == share
    assert mergescope.compare([tokenizer], documents=[text]).statistics.summary()[0]["lost_share"] == share


@settings(max_examples=30)
@given(st.text("ab 寿🦙", min_size=1, max_size=200), st.integers(1, 50))
def test_the_loss_is_the_characters_that_have_no_token_wherever_the_file_is_cut(fusing, text, block_bytes):
    corpus = Corpus(upload("a.txt", ("a" + "a".join(text) + "a").encode()))
    [record] = count({"a": fusing}, corpus, block_bytes=block_bytes).summary()
    assert record["lost_characters"] == text.count("寿") + text.count("🦙")


def test_a_word_that_is_lost_or_is_a_whole_phrase_is_not_listed(fusing):
    statistics = mergescope.compare([fusing, BYTE_LEVEL], documents=[f"привет {CHINESE[:9]} zzzq"]).statistics
    assert {gap.word for gap in statistics.word_gaps()} <= {b"zzzq"}
    both_keep = mergescope.compare([SAMPLES / "score-based.gguf", BYTE_LEVEL], documents=["ภาษาไทย 寿司 Elizabeth's"])
    assert all(gap.word.isascii() for gap in both_keep.statistics.word_gaps())
