"""`verify` against the real llama-server."""

import pytest

from mergescope.analysis.diagnose.verify import verify
from tests.analysis.diagnose.planted import SAMPLES, bpe, spm
from tests.analysis.diagnose.verify.llama_server import serving, write_model


def run(tmp_path, reference, keys):
    with serving(write_model(tmp_path / "served.gguf", keys)) as url:
        return verify(reference, url=url)


@pytest.mark.parametrize(
    ("name", "keys"), [("byte-level.gguf", bpe), ("byte-level.json", bpe), ("score-based.gguf", spm)]
)
def test_a_healthy_model_agrees(tmp_path, name, keys):
    result = run(tmp_path, SAMPLES / name, keys())
    assert result.verdict == "agrees", result.markdown()
    assert result.target.startswith("llama.cpp")
    merges = next(covered for covered in result.coverage if covered.what == "Merges that can apply")
    assert merges.tested == merges.total > 3000


def test_a_missing_pre_is_named(tmp_path):
    result = run(tmp_path, SAMPLES / "byte-level.gguf", bpe() | {"pre": None})
    assert [cause.code for cause in result.causes] == ["pre"]
    assert "`pre` is missing" in result.summary


def test_a_changed_template_is_named(tmp_path):
    result = run(tmp_path, SAMPLES / "byte-level.gguf", bpe() | {"chat_template": "Be kind." + bpe()["chat_template"]})
    assert [cause.code for cause in result.causes] == ["chat-template"]
    assert "`Be␣kind.`" in result.failures[0].detail
