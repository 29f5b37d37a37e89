import pytest

import mergescope
from mergescope.formats.files import MemoryFile
from tests.formats.fuzzing import attempt, seeds


def test_the_undamaged_files_load():
    for files in seeds():
        tokenizer = mergescope.load([MemoryFile(name, data) for name, data in files.items()])
        assert tokenizer.refusal is None or tokenizer.spec.about.format in ("tiktoken", "tokenizer.bin")


@pytest.mark.parametrize("first", range(0, 600, 200))
def test_damaged_files_give_a_result_or_a_message(first):
    assert 20 < sum(map(attempt, range(first, first + 200))) < 180
