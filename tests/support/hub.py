"""A stand-in Hub on loopback, for the real huggingface_hub client."""

import base64
import hashlib
import json
import re
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34

_RESOLVE = re.compile(r"/(?:datasets/|spaces/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_API = re.compile(
    r"/api/(?:datasets|models|spaces)/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(/.*)?)?"
)
_WRITE = re.compile(r"/api/(?:datasets|models|spaces)/([^/]+/[^/]+)/(preupload|commit)/main")


class StandInHub:
    def __init__(self):
        self.repos = {}
        self.gated, self.private = set(), set()
        self._uploads = tempfile.TemporaryDirectory()
        self.requests = []
        self.refusals = 0  # How many more requests for audio get a 429.
        self.retry_after = 0
        self.delay = 0
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def serve(self, repo, folder, commit=COMMIT, tags=()):
        self.repos[repo] = (folder, commit, tags)

    def create(self, repo):
        (folder := Path(self._uploads.name, repo)).mkdir(parents=True)
        self.serve(repo, folder)
        return folder

    def environment(self, home):
        return {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub")}

    def audio_downloads(self):
        return [path for method, path in self.requests if method == "GET" and ".wav" in path]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._uploads.cleanup()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        with hub.lock:
            hub.requests.append((self.command, path))
            refuse = path.endswith(".wav") and hub.refusals > 0
            hub.refusals -= refuse
            hub.in_flight += 1
            hub.most_in_flight = max(hub.most_in_flight, hub.in_flight)
        time.sleep(hub.delay)
        with hub.lock:
            hub.in_flight -= 1
        if refuse:
            return self._send(429, {"RateLimit": f'"resolvers";r=0;t={hub.retry_after}'})

        file, api = _RESOLVE.fullmatch(path), _API.fullmatch(path)
        repo = (file or api)[1] if file or api else None
        if repo in hub.gated:
            return self._send(403, {"X-Error-Code": "GatedRepo"})
        if repo not in hub.repos:
            return self._send(404, {"X-Error-Code": "RepoNotFound"})
        folder, commit, tags = hub.repos[repo]
        if (file[2] if file else api[3]) not in (None, "main", commit, *tags):
            return self._send(404, {"X-Error-Code": "RevisionNotFound"})
        if file and (folder / file[3]).is_file():
            body = (folder / file[3]).read_bytes()
            headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"', "X-Repo-Commit": commit}
            if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                return self._send(206, headers, body[int(span[1]) : int(span[2]) + 1])
            return self._send(200, headers, body)
        top = folder / ((api and api[4]) or "").strip("/")
        if file or not top.is_dir():
            return self._send(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        tree = [
            {"type": "file" if p.is_file() else "directory", "size": p.stat().st_size}
            | {"path": p.relative_to(folder).as_posix(), "oid": commit}
            for p in top.glob("**/*" if "recursive=true" in self.path.lower() else "*")
        ]
        names = [{"rfilename": entry["path"]} for entry in tree if entry["type"] == "file"]
        info = {"id": repo, "sha": commit, "siblings": names, "private": repo in hub.private}
        return self._send(200, {}, json.dumps(tree if api[2] == "tree" else info).encode())

    do_HEAD = do_GET

    def do_POST(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        hub.requests.append(("POST", self.path))
        if path == "/api/validate-yaml":
            return self._send(200, {}, b"{}")
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization']}/{asked['name']}"
            url = json.dumps({"url": f"{hub.url}/{asked['type']}s/{repo}"}).encode()
            if repo in hub.gated or repo in hub.repos:
                return self._send(403 if repo in hub.gated else 409, {}, url)
            hub.create(repo)
            hub.private.update([repo] * (asked.get("visibility") == "private"))
            return self._send(200, {}, url)
        repo, step = _WRITE.fullmatch(path).groups()
        if repo not in hub.repos:
            return self._send(404, {"X-Error-Code": "RepoNotFound"})
        if step == "preupload":
            regular = {"uploadMode": "regular", "shouldIgnore": False}
            files = [regular | {"path": file["path"]} for file in json.loads(body)["files"]]
            return self._send(200, {}, json.dumps({"files": files}).encode())
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                target = hub.repos[repo][0] / line["value"]["path"]
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(base64.b64decode(line["value"]["content"]))
        answer = {"commitUrl": f"{hub.url}/{repo}/commit/{COMMIT}", "commitOid": COMMIT}
        answer["pullRequestUrl"] = (
            f"{hub.url}/{repo}/discussions/1" if "create_pr" in self.path else None
        )
        return self._send(200, {}, json.dumps(answer).encode())

    def _send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
