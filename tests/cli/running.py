"""Runs the command in this process."""

import json

from click.testing import CliRunner

from mergescope.cli import group
from tests.analysis.diagnose.planted import SAMPLES

JSON, GGUF = SAMPLES / "byte-level.json", SAMPLES / "byte-level.gguf"


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(group, list(map(str, arguments)), stdin)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output
