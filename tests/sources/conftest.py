import pytest
from huggingface_hub import constants

from tests.sources.hub import Hub


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, with every cache and store inside it."""
    from mergescope.sources import ollama

    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("OLLAMA_MODELS", "LLAMA_CACHE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MERGESCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(ollama, "SERVICE_ROOT", tmp_path / "service")
    return tmp_path


@pytest.fixture
def hub(home, monkeypatch):
    from huggingface_hub import file_download, hf_api

    server = Hub()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    for module in constants, file_download:  # Versions before 1.0 have a copy in the second.
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    yield server
    server.stop()
