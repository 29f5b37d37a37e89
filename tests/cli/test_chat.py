from tests.cli.running import GGUF, run


def test_chat():
    piped = run("chat", GGUF, "--json", stdin='\ufeff{"messages": [{"role": "user", "content": "Hi"}]}\r\n')
    assert piped == run("chat", GGUF, "Hi", "--json")
    assert piped["text"] == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert "the template" in run("chat", GGUF, "Hi")
