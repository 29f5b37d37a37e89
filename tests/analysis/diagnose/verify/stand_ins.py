"""Stand-ins for the servers that CI cannot run, with the requests and replies that their source code defines.

Each tokenizes with the `tokenizers` library, and renders ChatML by hand.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NOT_FOUND = (404, {"detail": "Not Found"})


class StandIn:
    def __init__(self, tokenizer, render=None):
        self.tokenizer = tokenizer
        self.render = render
        self.requests = []

    def __call__(self, path, body, headers):
        self.requests.append((path, body, headers))
        return self.answer(path, body) or NOT_FOUND

    def ids(self, text, add_special=True):
        return self.tokenizer.encode(text, add_special_tokens=add_special).ids

    def decode(self, ids, skip_special):
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special)

    def tokens(self, text, add_special=True):
        return [{"id": i, "text": "", "start": 0, "stop": 0} for i in self.ids(text, add_special)]


class Vllm(StandIn):
    owner = "vllm"

    def answer(self, path, body):
        if path == "/v1/models":
            return 200, {"object": "list", "data": [{"id": "sample", "owned_by": self.owner}]}
        if path == "/detokenize":
            return 200, {"prompt": self.decode(body["tokens"], False)}
        if path != "/tokenize":
            return None
        if "prompt" in body:
            ids = self.ids(body["prompt"], body.get("add_special_tokens", True))
        elif "messages" in body and self.render:
            ids = self.ids(self.render(body), body.get("add_special_tokens", False))
        else:
            return 400, {"error": {"message": "Field required", "type": "BadRequestError"}}
        return 200, {"count": len(ids), "max_model_len": 4096, "tokens": ids}


class Sglang(Vllm):
    owner = "sglang"

    def answer(self, path, body):
        if path == "/detokenize":
            return 200, {"text": self.decode(body["tokens"], body.get("skip_special_tokens", True))}
        return super().answer(path, body)


class Tgi(StandIn):
    def answer(self, path, body):
        if path == "/tokenize":
            if not body.get("inputs"):
                return 422, {"error": "Input validation error: `inputs` cannot be empty", "error_type": "validation"}
            return 200, self.tokens(body["inputs"])
        if path == "/chat_tokenize":
            text = self.render(body)
            return 200, {"tokenize_response": self.tokens(text, False), "templated_text": text}
        return None


class Tei(StandIn):
    def answer(self, path, body):
        if path == "/tokenize":
            if not body.get("inputs"):
                return 422, {"error": "`inputs` cannot be empty", "error_type": "Validation"}
            if len(body["inputs"]) > 8000:
                return 413, {"error": "`inputs` must have less than 8000 characters", "error_type": "Validation"}
            return 200, [self.tokens(body["inputs"], body.get("add_special_tokens", True))]
        if path == "/decode":
            return 200, [self.decode(body["ids"], body.get("skip_special_tokens", True))]
        return None


class Ollama(StandIn):
    def answer(self, path, body):
        if path == "/api/tags":
            return 200, {"models": [{"name": "sample:latest"}]}
        if path != "/api/chat":
            return None
        if body["model"] != "sample:latest":
            return 404, {"error": f"model '{body['model']}' not found"}
        if any(not isinstance(message["content"], str) for message in body["messages"]):
            return 400, {"error": "json: cannot unmarshal array into Go struct field"}
        assert body["_debug_render_only"]
        return 200, {"model": body["model"], "_debug_info": {"rendered_template": self.render(body)}}


@contextmanager
def serving(answer):
    """Yields the address of a server whose replies are `answer(path, body, headers)`: a status, and JSON or bytes."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, value, *headers = answer(self.path, json.loads(sent or "null"), dict(self.headers))
            data = value if isinstance(value, bytes) else json.dumps(value).encode()
            self.send_response(status)
            for header in ("Content-Length", len(data)), *headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = reply

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # The client hangs up on replies that are too slow or too long.
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
