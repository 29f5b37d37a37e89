"""What Ollama keeps beside a GGUF."""

import hashlib
import json

import pytest

import mergescope
from tests.analysis.diagnose.planted import SAMPLES, TURNS, with_tokens, write

CHATML = "{{ .Tools }}<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n{{ .Response }}<|im_end|>"


@pytest.fixture
def created(tmp_path, monkeypatch):
    """Stores the sample with these layers, and returns the findings that only those cause."""
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))

    def blob(data):
        digest = hashlib.sha256(data).hexdigest()
        (tmp_path / "blobs").mkdir(exist_ok=True)
        (tmp_path / f"blobs/sha256-{digest}").write_bytes(data)
        return f"sha256:{digest}"

    def create(template=None, stop=(), system=None, model=SAMPLES / "byte-level.gguf", **config):
        layers = {"model": model.read_bytes(), "params": json.dumps({"stop": stop}).encode()}
        layers |= {kind: text.encode() for kind, text in {"template": template, "system": system}.items() if text}
        entries = [{"mediaType": f"application/vnd.ollama.image.{k}", "digest": blob(v)} for k, v in layers.items()]
        manifest = tmp_path / "manifests/registry.ollama.ai/library/sample/latest"
        manifest.parent.mkdir(parents=True)
        manifest.write_text(json.dumps({"config": {"digest": blob(json.dumps(config).encode())}, "layers": entries}))
        return [finding.code for finding in mergescope.check("ollama:sample").findings if "Ollama" in finding.title]

    return create


@pytest.mark.parametrize(
    ("settings", "codes"),
    [
        ({"template": CHATML, "stop": ["<|im_start|>", "<|im_end|>"]}, []),
        ({"template": "{{ .Prompt }}", "renderer": "qwen3"}, []),
        ({"template": "{{ .Prompt }}"}, ["template-missing"]),
        ({}, ["template-missing"]),
        ({"template": "<|start_header_id|>user<|end_header_id|>{{ .Prompt }}"}, ["marker-missing"]),
        ({"template": CHATML, "stop": ["</think>"]}, ["stop-token"]),
        ({"template": CHATML, "system": "Be brief."}, ["system-dropped"]),
        ({"template": "{{ .System }}" + CHATML, "system": "Be brief."}, []),
        ({"template": "### User:\n{{ .Tools }}{{ .Prompt }}<|im_end|>"}, ["stop-token"]),
    ],
)
def test_a_modelfile(created, settings, codes):
    assert created(**settings) == codes


def test_nothing_is_claimed_of_the_prompts_that_ollama_writes(created):
    created(CHATML)
    assert "Modelfile" in " ".join(each.topic for each in mergescope.check("ollama:sample").not_examined)
    assert "Ollama may write another" in " ".join(mergescope.chat("ollama:sample").warnings)


def test_a_template_of_the_base_models_format(created, tmp_path):
    model = write(tmp_path / "a.gguf", with_tokens(["<|start_header_id|>"], 3))
    assert created("<|start_header_id|>user {{ .Prompt }}", model=model) == ["marker-missing"]


def test_a_stop_between_the_reasoning_and_the_answer(created, tmp_path):
    reasoning = "{% if m.reasoning_content %}{{ m.reasoning_content }}<|next|>{% endif %}{{ m.content }}"
    keys = with_tokens(["<|next|>"], 3, chat_template=TURNS.replace("{{ m.content }}", reasoning))
    assert created(CHATML, ["<|next|>"], model=write(tmp_path / "a.gguf", keys)) == ["stop-token"]


@pytest.mark.parametrize(("template", "codes"), [(CHATML.replace(".Tools", ".System"), ["tool-calls"]), (CHATML, [])])
def test_a_template_without_the_tools_of_the_model(created, tmp_path, template, codes):
    keys = with_tokens([], 3, chat_template="{{ tools | tojson if tools }}" + TURNS)
    assert created(template, model=write(tmp_path / "a.gguf", keys)) == codes


def test_a_fault_of_the_ggufs_own_template_says_whose_it_is(created, tmp_path):
    model = write(tmp_path / "a.gguf", with_tokens([], 3, chat_template=TURNS))
    created(CHATML, model=model)
    for source, is_ollamas in ("ollama:sample", True), (model, False):
        [finding] = [each for each in mergescope.check(source).findings if each.code == "generation-prompt"]
        assert ("That is in the GGUF" in finding.message) == is_ollamas
