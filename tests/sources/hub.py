"""A small Hugging Face Hub on loopback, which remembers what it was asked."""

import json
import re
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_test"
PAGE = 1000


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # Name -> {path: bytes}
        self.claimed_sizes = {}  # A file with an entry here goes on, in zeros, to that size.
        self.gated, self.private = set(), set()
        self.honours_ranges = True
        self.failure = None
        self.busy = []  # For each of the next requests, the headers of a 429, or None to answer it.
        self.tokens, self.downloads, self.sent = set(), [], 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client hangs up once it has enough."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        token = self.headers.get("Authorization")
        hub.tokens.add(token)
        if hub.busy and (headers := hub.busy.pop(0)) is not None:
            return self.answer(429, **headers)
        if tree := re.fullmatch(r"/api/models/([^/]+/[^/]+)/tree/\w+", path):
            return self.send_page(path, sorted(hub.repos[tree[1]]))
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(?:revision|resolve)/([^/]+)(?:/(.+))?)?", path)
        if hub.failure or not route:
            return self.answer(hub.failure or 404)
        repo, revision, name = route.groups()
        signed_in = token == f"Bearer {TOKEN}"
        if repo not in hub.repos or (repo in hub.private and not signed_in):
            return self.answer(401, X_Error_Code="RepoNotFound")
        files = hub.repos[repo]
        commit = sha1(repr(files).encode()).hexdigest()
        if revision not in ("main", commit):
            return self.answer(404, X_Error_Code="RevisionNotFound")
        if name is None:
            listing = {"id": repo, "sha": commit, "siblings": [{"rfilename": each} for each in files][:PAGE]}
            return self.answer(200, json.dumps(listing).encode())
        if repo in hub.gated and not signed_in:
            return self.answer(401, X_Error_Code="GatedRepo")
        if name not in files:
            return self.answer(404, X_Error_Code="EntryNotFound")
        return self.send_file(name, files[name], commit)

    do_HEAD = do_GET

    def send_page(self, path, names):
        first = int(parse_qs(urlsplit(self.path).query).get("cursor", [0])[0])
        entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names[first : first + PAGE]]
        more = {"Link": f'<{self.server.url}{path}?cursor={first + PAGE}>; rel="next"'}
        self.answer(200, json.dumps(entries).encode(), **(more if first + PAGE < len(names) else {}))

    def send_file(self, name, data, commit):
        hub = self.server
        size = hub.claimed_sizes.get(name, len(data))
        wanted = hub.honours_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (int(wanted[1]), min(int(wanted[2]) + 1, size)) if wanted else (0, size)
        etag = f'"{sha1(data).hexdigest()}"'
        self.answer(206 if wanted else 200, Content_Length=stop - start, ETag=etag, X_Repo_Commit=commit)
        if self.command == "GET":
            hub.downloads.append(name)
            for at in range(start, min(stop, 64 << 20), 1 << 16):
                block = data[at : min(at + (1 << 16), stop)].ljust(min(1 << 16, stop - at), b"\0")
                self.wfile.write(block)
                hub.sent += len(block)
