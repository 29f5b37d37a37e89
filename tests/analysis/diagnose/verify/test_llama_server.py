"""`verify` against the real llama-server."""

import pytest

import mergescope
from mergescope.analysis.diagnose.verify import verify
from tests.analysis.diagnose.planted import CHATML, END_OF_TEXT, SAMPLES, bpe, chat_folder, loud, spm, write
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


def test_a_template_gets_no_token_but_bos_and_eos(tmp_path):
    keys = bpe() | {"padding_token_id": END_OF_TEXT, "chat_template": "{{ pad_token }}" + CHATML}
    assert run(tmp_path, write(tmp_path / "a.gguf", keys), keys).verdict == "agrees"
    assert "`pad_token`" in loud(tmp_path / "a.gguf")["template-invalid"].title
    original = chat_folder(
        tmp_path / "b", config={"pad_token": "<|endoftext|>", "chat_template": keys["chat_template"]}
    )
    assert "write different prompts" in mergescope.diff(original, tmp_path / "a.gguf").summary
