"""The menus and the names, against a Hub, a tiktoken folder and an Ollama store on this computer."""

import json
from base64 import b64encode
from contextlib import contextmanager
from hashlib import sha256

import pytest
from playwright.sync_api import expect

import mergescope
from mergescope.launch import SERVE_VARIABLE
from tests.analysis.explore import models
from tests.pages.driver import serve
from tests.pages.test_explorer import GGUF, drawn_ids
from tests.pages.test_sidebar import current, enter
from tests.sources.hub import TOKEN, Hub

MADE = models.byte_bpe()
TOKENS = [bytes([byte]) for byte in range(256)] + [b"ab"]
RANKS = b"".join(b"%s %d\n" % (b64encode(token), rank) for rank, token in enumerate(TOKENS))


@pytest.fixture
def hub():
    hub = Hub()
    for repo in ("openai-community/gpt2", "me/private"):
        hub.repos[repo] = {"tokenizer.json": MADE.to_str().encode()}
    hub.private.add("me/private")
    hub.repos["openai/encodings"] = {"cl100k_base.tiktoken": RANKS}
    yield hub
    hub.stop()


@contextmanager
def served_with_stand_ins(hub, home, **environment):
    (home / "sitecustomize.py").write_text(
        "from mergescope.sources import encodings\n"
        f"encodings.FOLDER_URL = '{hub.url}/openai/encodings/resolve/main'\n"
        f"encodings.HASHES['cl100k_base'] = '{sha256(RANKS).hexdigest()}'\n"
    )
    digest = sha256(GGUF.read_bytes()).hexdigest()
    (home / "ollama" / "blobs").mkdir(parents=True)
    (home / "ollama" / "blobs" / f"sha256-{digest}").write_bytes(GGUF.read_bytes())
    (manifests := home / "ollama" / "manifests" / "registry.ollama.ai" / "library" / "tiny").mkdir(parents=True)
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"}
    (manifests / "latest").write_text(json.dumps({"layers": [layer]}))
    places = {"HF_HOME": home, "HF_HUB_CACHE": home / "hub", "MERGESCOPE_CACHE": home, "OLLAMA_MODELS": home / "ollama"}
    environment |= {name: str(place) for name, place in places.items()}
    with serve(PYTHONPATH=str(home), HF_ENDPOINT=hub.url, HF_TOKEN=TOKEN, HF_HUB_OFFLINE="0", **environment) as server:
        yield server


def pick(app, menu, item):
    return app.pick(app.sidebar.get_by_role("button", name=menu), item, "menuitem")


def test_the_owner_opens_from_the_menus_and_with_their_token(visitor, hub, tmp_path):
    with served_with_stand_ins(hub, tmp_path) as server:
        app = visitor(server).open().type("ab aabc")
        assert drawn_ids(pick(app, "Well known", "GPT-2")) == MADE.encode("ab aabc").ids
        expect(current(app)).to_have_value("openai-community/gpt2")
        assert drawn_ids(pick(app, "Installed", "tiny")) == mergescope.load(GGUF).encode("ab aabc").tolist()
        expect(current(enter(app, "name", "me/private"))).to_have_value("me/private")
        # The stand-in's vocabulary is not the real one, so its pattern is not known.
        expect(current(enter(app, "name", "cl100k_base"))).to_have_value("cl100k_base")
        assert drawn_ids(enter(app, "Split pattern", r"\w+|\s")) == [256, 32, 97, 256, 99]

        hub.tokens.clear()
        assert_a_stranger_gets_only_what_is_public(visitor(server, is_owner=False), hub)


def test_a_shared_server_fetches_only_what_is_public(visitor, hub, tmp_path):
    with served_with_stand_ins(hub, tmp_path, **{SERVE_VARIABLE: "1"}) as server:
        assert_a_stranger_gets_only_what_is_public(visitor(server), hub)


def assert_a_stranger_gets_only_what_is_public(app, hub):
    assert drawn_ids(app.open("?tokenizer=openai-community/gpt2&text=aabc")) == MADE.encode("aabc").ids
    expect(app.sidebar.get_by_role("button", name="Installed")).to_have_count(0)
    for name in ("me/private", "ollama:tiny"):
        expect(enter(app, "name", name).sidebar.get_by_role("alert")).to_contain_text(name)
        expect(current(app)).to_have_value("openai-community/gpt2")
    assert hub.tokens == {None}
