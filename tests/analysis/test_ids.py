import pytest

from mergescope import MergescopeError
from mergescope.analysis.ids import parse_ids, parse_long_run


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
        "Tensor { dims: [ 1, 3 ], type: 'int64', data: BigInt64Array(3) [ 1n, 15043n, 2n ], size: 3 }",
        "[Optional(1), Optional(15043), Optional(2)]",
        "1     -  '<s>'\n15043   -  '12'\n2  -  '</s>'",
        "1: <s>\n15043: Hello\n2: </s>",
        '1="<s>"\n15043 = "12"\n2="</s>"',
        "[(1, '<s>'), (15043, ' (7, '), (2, '</s>')]",
        "[('<s>', 1), ('12', 15043), ('</s>', 2)]",
        "tokens: [ '<s>':1, ' 12':15043, '</s>':2 ]",
        "got tokens:   1 '<s>',  15043 ' 12',   2 '</s>', ",
        "<s>(1),  Hello(15043), </s>(2), ",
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


@pytest.mark.parametrize(
    "text",
    [
        "0  15496\n1    612",
        "1\t15496\r\n2\t612\r\n",
        "0    15496\n1      612\ndtype: int64",
        "7    15496\n3      612\nName: id, dtype: int64",
        "       0\n0  15496\n1    612",
        ",id\n0,15496\n1,612\n",
        "index;id\n0;15496\n1;612\n",
        "0: 15496\n1: 612",
        "1. 15496\n2. 612",
        "[0] 15496\n[1] 612",
        "| row | id |\n|---|---|\n| 0 | 15496 |\n| 1 | 612 |",
    ],
)
def test_row_numbers_are_not_ids(text):
    assert parse_ids(text) == [15496, 612]


@pytest.mark.parametrize(
    "text", ["15,496", "15,496\n612", "15,496 612", "[15,496, 612]", "1,100\n2,200", "0  15,496\n1  612", "5 70\n9 80"]
)
def test_what_can_be_read_in_two_ways_is_refused(text):
    with pytest.raises(MergescopeError, match="ambiguous"):
        parse_ids(text)


def test_commas_that_cannot_group_digits_separate_ids():
    assert parse_ids("[15,496]") == parse_ids("15, 496") == parse_ids("15,496", from_program=True) == [15, 496]
    assert parse_ids("64,220,220") == [64, 220, 220]
    assert parse_ids("[0, 5,\n 1, 7]") == [0, 5, 1, 7]


def test_a_long_run_is_read_as_a_short_one_is():
    ids = list(range(200_000))
    for text in str(ids), " ".join(map(str, ids)), "\r\n".join(map(str, ids)):
        assert parse_long_run(text.encode()).tolist() == ids
    assert parse_long_run("".join(f"{i} {i}\n" for i in ids).encode()) is None


@pytest.mark.parametrize(
    "pasted",
    [
        'In [3]: tok.encode("Hi")\nOut[3]: [15496, 995]',
        ">>> encode(texts[0])\n[15496, 995]",
        '{"id":0,"tokens":[15496,995]}',
    ],
)
def test_an_index_is_not_the_list_of_ids(pasted):
    assert parse_ids(pasted) == [15496, 995]


@pytest.mark.parametrize(
    "pasted", ["[tensor([15496]), tensor([995])]", "ids[0] = 15496\nids[1] = 995", "[]int{15496, 995}"]
)
def test_a_paste_is_never_read_in_part(pasted):
    with pytest.raises(MergescopeError):
        parse_ids(pasted)
