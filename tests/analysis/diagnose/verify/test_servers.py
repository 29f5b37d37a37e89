import json
import socket
import time

import pytest
import tokenizers

import mergescope
from mergescope import MergescopeError, limits
from mergescope.analysis.diagnose.verify import verify
from tests.analysis.diagnose.planted import document, folder
from tests.analysis.diagnose.verify import stand_ins
from tests.analysis.diagnose.verify.stand_ins import serving

TEMPLATE = (
    "{% for m in messages %}{% if m.content is not string %}{{ raise_exception('Text only') }}{% endif %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant{{ '\\n' }}"
)
KEY = "sk-secret-123"


def chatml(body, ending="\n"):
    turns = (f"<|im_start|>{message['role']}\n{message['content']}<|im_end|>{ending}" for message in body["messages"])
    return "".join(turns) + "<|im_start|>assistant\n"


def library(**changes):
    return tokenizers.Tokenizer.from_str(json.dumps(document() | changes))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return mergescope.load(folder(tmp_path_factory.mktemp("model"), tokenizer_config={"chat_template": TEMPLATE}))


def run(reference, answer, **options):
    with serving(answer) as url:
        return verify(reference, url=url, **options)


def codes(result):
    return [cause.code for cause in result.causes]


@pytest.mark.parametrize(
    ("kind", "product", "tested"),
    [
        (stand_ins.Vllm, "vLLM", {"Texts without special tokens", "Decoded texts", "Chat prompts"}),
        (stand_ins.Sglang, "SGLang", {"Texts without special tokens", "Decoded texts", "Chat prompts"}),
        (stand_ins.Tgi, "TGI", {"Merges that can apply", "Chat prompts"}),
        (stand_ins.Tei, "TEI", {"Merges that can apply", "Texts without special tokens", "Decoded texts"}),
        (stand_ins.Ollama, "Ollama", {"Chat prompts"}),
    ],
)
def test_each_server_is_recognised_and_agrees(reference, kind, product, tested):
    result = run(reference, kind(library(), chatml))
    assert result.verdict == "agrees", result.markdown()
    assert result.target.startswith(product)
    assert tested <= {covered.what for covered in result.coverage if covered.tested}


@pytest.mark.parametrize("kind", [stand_ins.Vllm, stand_ins.Tgi, stand_ins.Ollama])
def test_another_template_is_named(reference, kind):
    result = run(reference, kind(library(), lambda body: chatml(body, ending="")))
    assert codes(result) == ["chat-template"]
    assert result.failures[0].stage == "chat"
    assert "nothing where the reference writes `↵`" in result.failures[0].detail


def test_wrong_ids_are_not_also_blamed_on_the_template(reference):
    result = run(reference, stand_ins.Vllm(library(normalizer={"type": "NFKC"}), chatml))
    assert codes(result) == ["normalizer"]


def test_wrong_decoding(reference):
    class ByToken(stand_ins.Tei):
        def decode(self, ids, skip_special):
            return "".join(self.tokenizer.decode([i], skip_special_tokens=False) for i in ids)

    result = run(reference, ByToken(library()))
    assert codes(result) == ["token-by-token"]
    assert "\ufffd" in result.failures[0].printed


def test_special_tokens_that_cannot_be_turned_off(reference):
    class Always(stand_ins.Tei):
        def ids(self, text, add_special=True):
            return [reference.token_to_id("<|endoftext|>"), *super().ids(text)]

    with_bos = reference.replace(wrap=mergescope.spec.Wrap((reference.token_to_id("<|endoftext|>"),)))
    assert codes(run(with_bos, Always(library()))) == ["add-special-ignored"]


def test_a_server_that_fails_on_some_text(reference):
    server = stand_ins.Vllm(library(), chatml)

    def answer(path, body, headers):
        return (
            (500, {"error": f"no: {headers}"})
            if "\x0b" in str((body or {}).get("prompt"))
            else server(path, body, headers)
        )

    result = run(reference, answer)
    assert codes(result) == ["crash"]
    assert result.failures[0].text == "\x0b"


def test_the_key_goes_to_the_server_and_into_no_report(reference, monkeypatch):
    monkeypatch.setenv("MERGESCOPE_API_KEY", KEY)
    server = stand_ins.Vllm(library())

    def answer(path, body, headers):
        if "messages" in (body or {}) or (body or {}).get("prompt") == "a":
            return 500, {"error": headers["Authorization"]}
        return server(path, body, headers)

    result = run(reference, answer)
    assert {headers["Authorization"] for _, _, headers in server.requests} == {f"Bearer {KEY}"}
    assert "Bearer" in result.markdown()
    assert KEY not in result.markdown() + json.dumps(result.to_dict())


def test_neither_a_redirect_nor_a_proxy_gets_the_key(reference, monkeypatch):
    other = stand_ins.Vllm(library())
    with serving(other) as elsewhere:
        monkeypatch.setenv("MERGESCOPE_API_KEY", KEY)
        monkeypatch.setenv("HTTP_PROXY", elsewhere)
        with pytest.raises(MergescopeError, match="redirects"):
            run(reference, lambda path, *_: (307, b"", ("Location", elsewhere + path)))
    assert other.requests == []


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {}), "MERGESCOPE_API_KEY"),
        ((200, b"<html>Hello</html>"), "does not answer as"),
        ((404, b""), "status 404"),
        ((200, {"tokens": ["a"]}), "other than ids"),
        ((200, b"[" * 100_000), "does not answer as"),
        ((200, b" " * (2 << 20)), "more than 1 MB"),
    ],
    ids=range(6),
)
def test_refusals_and_nonsense(reference, monkeypatch, reply, message):
    monkeypatch.setattr(limits, "MAX_REPLY_BYTES", 1 << 20)
    with pytest.raises(MergescopeError, match=message):
        run(reference, lambda *_: reply)


def test_a_slow_server_and_an_absent_one(reference):
    with pytest.raises(MergescopeError, match=r"no answer within 0\.2 s"):
        run(reference, lambda *_: time.sleep(1) or (200, {}), timeout=0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MergescopeError, match="could not be reached"):
            verify(reference, url=f"127.0.0.1:{closed.getsockname()[1]}")


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://", "http://user:secret@127.0.0.1", "http://[", "a:b"])
def test_what_is_not_an_address(reference, url):
    with pytest.raises(MergescopeError, match="address") as raised:
        verify(reference, url=url)
    assert "secret" not in str(raised.value)


def test_the_address_of_an_endpoint_will_do(reference):
    with serving(stand_ins.Ollama(library(), chatml)) as url:
        assert verify(reference, url=f"{url}/v1/chat/completions/").verdict == "agrees"
        with pytest.raises(MergescopeError, match="not found"):
            verify(reference, url=url, model="other")
