"""The servers that `verify` knows, and how they are told apart."""

import json
from typing import Any

from mergescope.analysis.diagnose.mistakes.telling_texts import GREETING
from mergescope.analysis.diagnose.verify.targets.base import NoAnswer, TooLong, VerifyTarget
from mergescope.analysis.diagnose.verify.targets.connection import Reply, ServerConnection
from mergescope.errors import MergescopeError
from mergescope.formats.gguf.pre import UNICODE

Body = dict[str, Any]


class Refused(Exception):
    """The server would not render a conversation."""


class TestedServer(VerifyTarget):
    """A method returns None for what this kind of server does not offer."""

    noun = "server"
    product = ""
    tokenizes = True
    habits = ("special-parsed",)  # A chat prompt needs its special tokens, so every server looks for them.
    # The keys of a chat request that it passes on to its template.
    chat_keys = frozenset({"messages", "tools", "chat_template_kwargs"})

    def __init__(self, connection: ServerConnection, model: str | None) -> None:
        self._connection = connection
        self._model = {"model": model} if model else {}
        self.description = f"{self.product} at {connection.address}"
        self.arguments = (f"--url={connection.address}", *([f"--model={model}"] if model else []))

    def encode(self, text: str, seconds: float) -> list[int]:
        return self._tokenize(text, True, seconds)

    def encode_bare(self, text: str, seconds: float) -> list[int] | None:
        """The ids without BOS or EOS."""
        return self._tokenize(text, False, seconds)

    def decode(self, ids: list[int], seconds: float) -> str | None:
        return None

    def render(self, request: Body, seconds: float) -> str | list[int] | None:
        """The prompt for a conversation, as text or as ids."""
        return None

    def template(self, seconds: float) -> str | None:
        return None

    def close(self) -> None:
        self._connection.close()

    def _tokenize(self, text: str, add_special: bool, seconds: float) -> list[int]:
        raise NotImplementedError

    def _post(self, path: str, body: Body, seconds: float) -> Reply:
        reply = self._connection.request(path, self._model | body, seconds)
        if reply.status == 413:
            raise TooLong
        if reply.status != 200:
            raise NoAnswer("crash", f"answered with status {reply.status}: {reply.excerpt}")
        return reply

    def _chat(self, path: str, body: Body, seconds: float) -> Reply:
        reply = self._connection.request(path, self._model | body, seconds)
        if reply.status != 200:
            raise Refused(f"status {reply.status}: {reply.excerpt}")
        return reply

    def _text(self, value: Any, reply: Reply) -> str:
        if not isinstance(value, str):
            raise NoAnswer("bad-reply", f"answered with something other than text: {reply.excerpt}")
        return value


class LlamaCpp(TestedServer):
    product = "llama.cpp"
    is_llama_cpp = True
    unicode = UNICODE

    def _tokenize(self, text: str, add_special: bool, seconds: float) -> list[int]:
        reply = self._post("/tokenize", {"content": text, "add_special": add_special, "parse_special": True}, seconds)
        return _ids(reply.get("tokens"), reply)

    def decode(self, ids: list[int], seconds: float) -> str:
        reply = self._post("/detokenize", {"tokens": ids}, seconds)
        return self._text(reply.get("content"), reply)

    def render(self, request: Body, seconds: float) -> str:
        reply = self._chat("/apply-template", _as_openai(request), seconds)
        return self._text(reply.get("prompt"), reply)

    def template(self, seconds: float) -> str | None:
        source = self._connection.request("/props", None, seconds).get("chat_template")
        return source if isinstance(source, str) else None


class Vllm(TestedServer):
    product = "vLLM"

    def _tokenize(self, text: str, add_special: bool, seconds: float) -> list[int]:
        reply = self._post("/tokenize", {"prompt": text, "add_special_tokens": add_special}, seconds)
        return _ids(reply.get("tokens"), reply)

    def decode(self, ids: list[int], seconds: float) -> str:
        reply = self._post("/detokenize", {"tokens": ids}, seconds)
        return self._text(reply.get("prompt"), reply)

    def render(self, request: Body, seconds: float) -> list[int]:
        reply = self._chat("/tokenize", _as_openai(request), seconds)
        return _ids(reply.get("tokens"), reply)


class Sglang(Vllm):
    product = "SGLang"

    def decode(self, ids: list[int], seconds: float) -> str:
        reply = self._post("/detokenize", {"tokens": ids, "skip_special_tokens": False}, seconds)
        return self._text(reply.get("text"), reply)


class Tgi(TestedServer):
    product = "TGI"
    # It adds words of its own to a request with tools.
    chat_keys = frozenset({"messages"})

    def accepts(self, text: str) -> bool:
        return bool(text) and super().accepts(text)

    def _tokenize(self, text: str, add_special: bool, seconds: float) -> list[int]:
        reply = self._post("/tokenize", {"inputs": text}, seconds)
        return _ids_of_tokens(reply.value, reply)

    def encode_bare(self, text: str, seconds: float) -> None:
        return None

    def render(self, request: Body, seconds: float) -> list[int]:
        reply = self._chat("/chat_tokenize", _as_openai(request), seconds)
        return _ids_of_tokens(reply.get("tokenize_response"), reply)


class Tei(TestedServer):
    product = "TEI"

    def accepts(self, text: str) -> bool:
        return bool(text) and super().accepts(text)

    def _tokenize(self, text: str, add_special: bool, seconds: float) -> list[int]:
        reply = self._post("/tokenize", {"inputs": text, "add_special_tokens": add_special}, seconds)
        return _ids_of_tokens(_only(reply.value), reply)

    def decode(self, ids: list[int], seconds: float) -> str:
        reply = self._post("/decode", {"ids": ids, "skip_special_tokens": False}, seconds)
        return self._text(_only(reply.value), reply)


class Ollama(TestedServer):
    product = "Ollama"
    tokenizes = False

    def render(self, request: Body, seconds: float) -> str:
        messages = [_as_ollama(message) for message in request["messages"]]
        # A version that does not know the flag would generate, so that is kept to one token.
        body = {"messages": messages, "stream": False, "_debug_render_only": True, "options": {"num_predict": 1}}
        if "tools" in request:
            body["tools"] = request["tools"]
        if "enable_thinking" in request.get("chat_template_kwargs", {}):
            body["think"] = request["chat_template_kwargs"]["enable_thinking"]
        debug = (reply := self._chat("/api/chat", body, seconds)).get("_debug_info")
        if not isinstance(debug, dict):
            raise MergescopeError(f"{self.description} does not show its prompts. Update it to a recent version.")
        return self._text(debug.get("rendered_template"), reply)


def connect(url: str, model: str | None, seconds: float) -> TestedServer:
    """Find out which server is at this address, by asking in each one's own way."""
    connection = ServerConnection(url)
    try:
        return _recognize(connection, model, seconds)
    except NoAnswer as failure:
        connection.close()
        raise MergescopeError(f"{connection.address} {failure.detail}. Is the server running there?") from None
    except BaseException:
        connection.close()
        raise


def _recognize(connection: ServerConnection, model: str | None, seconds: float) -> TestedServer:
    named = {"model": model} if model else {}
    # llama.cpp answers a request in any other shape with no tokens and no error, so only tokens count as a yes.
    if connection.request("/tokenize", named | {"content": GREETING}, seconds).get("tokens"):
        return LlamaCpp(connection, model)
    with_prompt = connection.request("/tokenize", named | {"prompt": GREETING}, seconds)
    if with_prompt.get("tokens"):
        models = connection.request("/v1/models", None, seconds).get("data")
        owner = _field(_only(models, or_first=True), "owned_by")
        return Sglang(connection, model) if owner == "sglang" else Vllm(connection, model)
    with_inputs = connection.request("/tokenize", {"inputs": GREETING}, seconds)
    if with_inputs.status == 200 and isinstance(with_inputs.value, list) and with_inputs.value:
        return Tei(connection, None) if isinstance(with_inputs.value[0], list) else Tgi(connection, None)
    installed = connection.request("/api/tags", None, seconds).get("models")
    if isinstance(installed, list):
        return Ollama(connection, model or _only_model(connection, installed))
    raise MergescopeError(
        f"{connection.address} does not answer as llama.cpp, vLLM, SGLang, TGI, TEI or Ollama does. "
        f"To /tokenize it replied with status {with_prompt.status}: {with_prompt.excerpt or '(nothing)'}"
    )


def _only_model(connection: ServerConnection, installed: list[Any]) -> str:
    names = [connection.without_key(str(_field(each, "name")))[:100] for each in installed]
    if len(names) != 1:
        choice = ", ".join(names[:10]) or "none"
        raise MergescopeError(f"Name the model that Ollama at {connection.address} should use. It has: {choice}.")
    return names[0]


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _only(value: Any, or_first: bool = False) -> Any:
    return value[0] if isinstance(value, list) and value and (or_first or len(value) == 1) else None


def _ids(value: Any, reply: Reply) -> list[int]:
    if not isinstance(value, list) or not all(type(item) is int and abs(item) < 1 << 62 for item in value):
        raise NoAnswer("bad-reply", f"answered with something other than ids: {reply.excerpt}")
    return value


def _ids_of_tokens(tokens: Any, reply: Reply) -> list[int]:
    return _ids([_field(token, "id") for token in tokens] if isinstance(tokens, list) else None, reply)


def _as_openai(request: Body) -> Body:
    """In OpenAI's form, the arguments of a tool call are JSON inside a string."""

    def call_as_openai(call: Body) -> Body:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        return call | {"function": call["function"] | {"arguments": arguments}}

    messages = [
        message | {"tool_calls": list(map(call_as_openai, message["tool_calls"]))}
        if "tool_calls" in message
        else message
        for message in request["messages"]
    ]
    return request | {"messages": messages}


def _as_ollama(message: Body) -> Body:
    renamed = {"reasoning_content": "thinking", "name": "tool_name"}
    return {renamed.get(key, key): value for key, value in message.items()}
