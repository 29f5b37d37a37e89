"""Ids that were recorded from llama.cpp itself, for our samples and for each group of `pre` values."""

import json

import pytest

import mergescope
from mergescope.formats.gguf.pre import PRE
from tests.oracles.llama_cpp_cases import RECORDED, TEXTS, model_for

IDS = {name: ids for name, ids in json.loads(RECORDED.read_text()).items() if name != "llama-cpp-python"}


@pytest.mark.parametrize("name", IDS)
def test_our_ids_are_llama_cpps(tmp_path, name):
    tokenizer = mergescope.load(model_for(name, tmp_path))
    assert [tokenizer.encode(text).tolist() for text in TEXTS] == IDS[name]


def test_every_group_of_pre_values_is_recorded():
    recorded_rules = [PRE[name] for name in IDS if name in PRE]
    assert [name for name, rules in PRE.items() if rules not in recorded_rules] == []
