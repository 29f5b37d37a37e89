import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope import Corpus, MergescopeError
from mergescope.analysis.compare import metrics
from mergescope.analysis.compare.fairness import find_group
from mergescope.analysis.compare.passages import passages
from tests.analysis.compare.models import NOVEL, samples
from tests.corpus.uploads import as_csv, as_jsonl, folder_of, upload

TEXTS = {each.name: each.text.split("\n\n") for each in passages() if each.name in ("English", "Thai", "Russian")}
ROWS = [dict(zip(TEXTS, row, strict=True)) for row in zip(*TEXTS.values(), strict=True)]


def pair():
    return dict(list(samples().items())[:2])


def pairwise_gini(costs):
    return sum(abs(a - b) for a in costs for b in costs) / (2 * len(costs) ** 2 * np.mean(costs))


def layouts(folder):
    """The ways in which people hold parallel text."""
    long = [{"lang": language, "text": text} for row in ROWS for language, text in row.items()]
    files = {f"dev/{language}_Xxxx.dev": "\n".join(texts).encode() + b"\n" for language, texts in TEXTS.items()}
    return [
        Corpus(upload("long.jsonl", as_jsonl(long)), group_by="lang"),
        Corpus(upload("wide.csv", as_csv([TEXTS, *(row.values() for row in ROWS)])), column=list(TEXTS)),
        Corpus(upload("wmt.jsonl", as_jsonl({"t": row} for row in ROWS)), column=[f"t.{name}" for name in TEXTS]),
        Corpus(folder_of(folder, files), lines=True),
    ]


def test_premiums_and_gini_in_every_layout(tmp_path):
    for corpus in layouts(tmp_path):
        result = mergescope.compare(pair(), corpus=corpus, baseline="english").to_dict()
        assert result["aligned"]
        for record, (name, tokenizer) in zip(result["tokenizers"], pair().items(), strict=True):
            costs = [sum(len(tokenizer.encode(text, False)) for text in texts) for texts in TEXTS.values()]
            own = [group for group in result["groups"] if group["name"] == name]
            assert [group["premium"] for group in own] == [cost / costs[0] for cost in costs]
            assert record["gini"] == pytest.approx(pairwise_gini(costs))
            assert [group["tokens_per_word"] is None for group in own] == [name == "Thai" for name in TEXTS]


@pytest.mark.parametrize("lines", [False, True])
def test_groups_of_unequal_length_are_said_not_to_be_aligned(tmp_path, lines):
    files = {"en.txt": b"one\ntwo\n", "fr.txt": b"un\r\n\r\ndeux", "de.txt": b"eins\n"}
    result = mergescope.compare(pair(), corpus=Corpus(folder_of(tmp_path, files), lines=lines), baseline="en")
    assert result.parity.misaligned == [str(tmp_path / "de.txt")]
    assert "not aligned: en.txt has 2 rows or lines, but de.txt has 1" in result.markdown()
    assert "not aligned" in result.figures()["premiums"].caption
    assert result.to_dict()["aligned"] is False


def test_a_baseline_must_name_one_group():
    assert find_group("EN", ["a/en.txt", "a/fr.txt", "en"]) == "en"
    with pytest.raises(MergescopeError, match=r"could be 'zho_Hans\.dev' and 'zho_Hant\.dev'"):
        find_group("zho", ["zho_Hans.dev", "zho_Hant.dev"])
    with pytest.raises(MergescopeError, match="The groups are 'fr' and 'de'"):
        find_group("en", ["fr", "de"])
    with pytest.raises(MergescopeError, match="has only one"):
        mergescope.compare(pair(), corpus=upload("a.txt", b"a"), baseline="a")


def test_a_wrong_baseline_is_refused_before_counting_where_names_show_it(tmp_path):
    _, *named_by_files_or_columns = layouts(tmp_path)
    reports = []
    for corpus in named_by_files_or_columns:
        with pytest.raises(MergescopeError, match="no group 'French'"):
            mergescope.compare(pair(), corpus=corpus, baseline="French", progress=lambda *done: reports.append(done))
        assert not reports


def test_a_baseline_may_name_a_file_in_an_archive(tmp_path):
    folder = folder_of(tmp_path / "texts", {"en.txt": b"one", "fr.txt": b"un"})
    archive = shutil.make_archive(tmp_path / "texts", "gztar", folder)
    assert mergescope.compare(pair(), corpus=archive, baseline="en").parity.baseline.endswith("en.txt")


@given(st.lists(st.integers(1, 10**12), min_size=1, max_size=20))
def test_gini_is_the_mean_difference_between_pairs(costs):
    assert metrics.gini(costs) == pytest.approx(pairwise_gini(costs))


def test_entropy_and_renyi_efficiency_equal_tokenization_scorers():
    scorer = pytest.importorskip("tokenization_scorer")
    summary = mergescope.compare(samples(), documents=[NOVEL]).statistics.summary()
    for record, tokenizer in zip(summary, samples().values(), strict=True):
        ids = " ".join(map(str, tokenizer.encode(NOVEL, False)))
        assert record["entropy"] == pytest.approx(scorer.score(ids, "shannon_entropy"))
        assert record["renyi_efficiency"] == pytest.approx(scorer.score(ids, power=2.5, vocab=tokenizer.vocab_size))
        assert record["characters_per_token"] == len(NOVEL) / record["tokens"]


def paired_sums(a, b):
    return metrics.PairedSums(len(a), *map(int, (a.sum(), b.sum(), a @ a, a @ b, b @ b)))


def test_the_interval_for_a_document_is_the_paired_t_tests():
    # Student's sleep data, in tenths of an hour and moved above zero. R's t.test gives 0.7001142 to 2.4598858 hours.
    a = np.array([7, -16, -2, -12, -1, 34, 37, 8, 0, 20]) + 20
    b = np.array([19, 8, 11, 1, -1, 44, 55, 16, 46, 34]) + 20
    assert metrics.mean_difference(paired_sums(a, b)) == pytest.approx((15.8, 7.001142, 24.598858), abs=1e-4)
    assert metrics.mean_difference(paired_sums(a[:9], b[:9]))[1:] == (None, None)


def test_the_relative_interval_is_a_bootstraps():
    lines = [line for line in NOVEL.splitlines() if line]
    a, b = (np.array([len(ids) for ids in each.encode_batch(lines, False)]) for each in pair().values())
    resampled = np.random.default_rng(0).integers(len(lines), size=(4000, len(lines)))
    low, high = np.quantile(b[resampled].sum(1) / a[resampled].sum(1) - 1, [0.025, 0.975])
    difference = mergescope.compare(pair(), documents=lines).statistics.difference(0, 1)
    assert difference.tokens == b.sum() - a.sum()
    assert difference.per_document == metrics.mean_difference(paired_sums(a, b))
    assert difference.relative == pytest.approx((b.sum() / a.sum() - 1, low, high), abs=(high - low) / 20)


def test_prices():
    first, second = pair()
    for price, expected in [(2, [2, 2]), ([2, 0.5], [2, 0.5]), ({second: 3}, [0, 3])]:
        records = mergescope.compare(pair(), documents=[NOVEL], price=price).to_dict()["tokenizers"]
        assert [record.get("cost", 0) * 1e6 / record["tokens"] for record in records] == pytest.approx(expected)
    assert "1, costing 0.00000250" in mergescope.compare(pair(), text="the", price=2.5).markdown()
    for wrong in (-1, float("nan"), [1, 2, 3], {"other": 1}, {first: "1"}):
        with pytest.raises(MergescopeError, match="price"):
            mergescope.compare(pair(), text="a", price=wrong)


def test_an_empty_cell_is_a_missing_translation():
    corpus = Corpus(upload("a.csv", b"en,fr\none,un\ntwo,\n"), column=["en", "fr"])
    assert mergescope.compare(pair(), corpus=corpus, baseline="en").parity.misaligned == ["fr"]
