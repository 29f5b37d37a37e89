import pytest

from tests.analysis.diagnose.planted import bpe, edited, id_of, write


@pytest.fixture
def broken(tmp_path):
    return write(tmp_path / "broken.gguf", edited(bpe(), "token_type", {id_of("<|im_start|>"): 1}) | {"pre": None})
