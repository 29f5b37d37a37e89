from tests.analysis.diagnose.planted import bpe, read
from tests.cli.running import JSON, run


def test_fix(broken):
    out = broken.with_name("out.gguf")
    assert "No file was written" in run("fix", broken, "--like", JSON)
    printed = run("fix", broken, "--like", JSON, "-o", out)
    assert printed.index("tokenizer.ggml.pre") < printed.index("Wrote")
    assert read(out) == bpe()
    assert "exists" in run("fix", broken, "-o", out, status=2)
    assert run("fix", broken, "--pre", "qwen2", "-o", out, "--force", "--json")["output"] == str(out)
    assert read(out)["pre"] == "qwen2"
