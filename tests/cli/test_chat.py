import json

from tests.analysis.chat.templates import ONLY_PARTS
from tests.cli.running import GGUF, run


def test_chat(tmp_path):
    request = '\ufeff{"messages": [{"role": "user", "content": "Hi"}]}\r\n'
    (tmp_path / "request.json").write_text(request, "utf-8")
    piped = run("chat", GGUF, "--json", stdin=request)
    assert piped == run("chat", GGUF, "Hi", "--json")
    assert piped == run("chat", GGUF, "--request", tmp_path / "request.json", "--json")
    assert piped["text"] == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert len(piped["ids"]) == len(piped["mask"]) == len(piped["authors"])
    assert "the template" in run("chat", GGUF, "Hi")
    assert run("chat", GGUF, "Hi", "--set", "enable_thinking=False", "--json")["text"].endswith("</think>\n")


def test_typed_turns_get_the_shape_that_a_template_file_needs(tmp_path):
    (tmp_path / "parts.jinja").write_text(ONLY_PARTS)
    shaped = run("chat", GGUF, "Hi", "--system", "Be brief", "--template", tmp_path / "parts.jinja", "--json")
    assert shaped["text"] == run("chat", GGUF, "Hi", "--system", "Be brief", "--json")["text"]


def test_audit(tmp_path):
    rows = json.dumps({"prompt": "Hi", "completion": "Hello"}) + "\n"
    result = run("chat", GGUF, "--corpus", "-", "--marker", r"assistant\n", "-e", "--json", stdin=rows * 3)
    assert (result["conversations"], result["findings"]) == (3, [])
    assert result["tokens"] == 3 * result["lengths"]["max"] > result["trained_tokens"] > 0
    assert "row 1" in run("chat", GGUF, "--corpus", "-", "--context", 5, stdin=rows, status=1)


def test_options_that_would_be_ignored_are_refused():
    assert "Give --corpus" in run("chat", GGUF, "Hi", "--marker", "a", status=2)
    assert "Give no turns" in run("chat", GGUF, "Hi", "--corpus", "-", status=2)
    assert "line 1, column 2" in run("chat", GGUF, stdin="{messages}", status=2)
