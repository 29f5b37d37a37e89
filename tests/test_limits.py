import json
import re
import subprocess
import sys

import pytest

from mergescope import limits
from tests.test_docs import page

past_limits = pytest.importorskip("tests.past_limits", reason="needs POSIX's resource limits")

SECONDS = 20  # Far more than any takes, so that a busy machine passes and a hang does not.


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, "-P", past_limits.__file__]
    return json.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("limits"), timeout=600))


@pytest.mark.parametrize("name", past_limits.CASES)
def test_input_past_a_limit_is_refused_quickly(outcomes, name):
    message, seconds = outcomes[name]
    limit = getattr(limits, name)
    named = "was stopped" if name == "PATTERN_SECONDS" else rf"\b({int(limit):,}|{int(limit) >> 20} MB)\b"
    assert re.search(named, message or "not refused")
    assert seconds < SECONDS


def test_every_limit_on_input_has_a_case():
    """Those on another program are in verify's tests, and those of a shared server in tests/pages/server."""
    on_input = re.findall(r"\| `(\w+)` \|", page("limits.md").partition("## Testing another program")[0])
    assert set(on_input) - {"FREE_UNPACKED_BYTES"} == set(past_limits.CASES)
