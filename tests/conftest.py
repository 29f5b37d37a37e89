"""Settings for every test: the same examples on every run, and no use of the network or of the user's caches."""

import os

import pytest
from hypothesis import HealthCheck, settings

# No deadline, since a kernel's first call compiles it. `--hypothesis-profile thorough` draws new examples.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MERGESCOPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("huggingface")))
        yield
