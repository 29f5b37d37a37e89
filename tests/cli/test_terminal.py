from tests.analysis.diagnose.planted import bpe, edited, id_of, write
from tests.cli.running import GGUF, run


def test_a_token_cannot_drive_the_terminal(tmp_path):
    path = write(tmp_path / "a.gguf", edited(bpe(), "tokens", {id_of("<|im_start|>"): "\x1b[2J"}) | {"pre": "\x1b]0;"})
    for options in (), ("--markdown",):
        assert "\x1b" not in run("check", path, *options, status=1) + run("diff", GGUF, path, *options, status=1)
