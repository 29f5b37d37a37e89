import pytest

from mergescope import MergescopeError
from mergescope.analysis.ids import parse_ids


@pytest.mark.parametrize(
    "text",
    [
        "[1, 15043, 2]",
        "1 15043 2",
        "1,15043,2,",
        "1;15043;\t2",
        "\ufeff1\r\n15043\r\n\r\n2\r\n",
        "Token ID\n1\n15043\n2",
        "ids: 1 15043 2",
        "(1, 15043, 2)",
        "{1, 15043, 2}",
        '["1", "15043", "2"]',
        "```\n[1, 15043, 2]\n```",
        "Out[7]: [1, 15043, 2]",
        "tensor([[    1, 15043,\n     2]], device='cuda:0')",
        "array([    1, 15043,     2], dtype=int32)",
        "[    1 15043     2]",
        "[1., 15043., 2.0]",
        "[np.int32(1), np.int32(15043), np.int32(2)]",
        "<tf.Tensor: shape=(1, 3), dtype=int32, numpy=array([[1, 15043, 2]], dtype=int32)>",
        "{'attention_mask': tensor([[1, 1, 1]]), 'input_ids': tensor([[1, 15043, 2]])}",
        '{"tokens": [1, 15043, 2]}',
        '{"tokens": [{"id": 1, "piece": "[7]"}, {"id": 15043, "piece": [1]}, {"id": 2, "piece": ""}]}',
        "load: 3 [tensors]\n     1 -> '<s>'\n 15043 -> ' 12\n'\n     2 -> '</s>'\nTotal number of tokens: 3\n",
        "[1, 15043, 2]\nTotal number of tokens: 3",
    ],
)
def test_every_way_of_pasting_gives_the_same_ids(text):
    assert parse_ids(text) == [1, 15043, 2]


@pytest.mark.parametrize("text", ["", " \n", "[]", "tensor([])"])
def test_no_ids(text):
    assert parse_ids(text) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tensor([1, 2, ..., 9])", "shortened"),
        ("[[1, 2], [3, 4]]", "several lists"),
        ("[1, 2]\n[3, 4]", "several lists"),
        ("1 2 [3]", "outside the brackets"),
        ("[1, 2] 3", "outside the brackets"),
        ("1 two 3", "'two' is not a token id"),
        ("1.5", "not a token id"),
        ("9" * 5000, "not a token id"),
    ],
)
def test_ambiguous_input_names_its_cause(text, cause):
    with pytest.raises(MergescopeError, match=cause):
        parse_ids(text)
