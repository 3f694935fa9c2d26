"""A stand-in for each hosted provider, on loopback, for their real SDKs."""

import base64
import email
import io
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import soundfile

KEY = "test-key-0123456789"
VARIABLES = {
    "OPENAI_API_KEY": KEY,
    "GEMINI_API_KEY": KEY,
    "ORUK_API_KEY": KEY,
    "MODAL_PROXY_TOKEN_ID": "wk-test-id",
    "MODAL_PROXY_TOKEN_SECRET": KEY,
}
ORUK_LABELS = ("angry", "disgusted", "scared", "happy", "neutral", "sad", "surprised")


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    texts: list = field(default_factory=list)
    clips: list = field(default_factory=list)
    time: float = field(default_factory=time.monotonic)


class StandInProvider:
    """``say(call)`` gives the reply's text. ``script`` holds raw responses to give first."""

    def __init__(self, say=lambda call: "neutral", latency=0):
        self.say, self.latency = say, latency
        self.script, self.calls = [], []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def completion(text, finish="stop", **message):
    usage = {"prompt_tokens": 30, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"audio_tokens": 25}
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    return {"choices": [choice], "usage": usage}


def events(*chunks):
    return ": keep-alive\n\n" + "".join(
        f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n" for chunk in chunks
    )


def candidate(text, finish="STOP", audio_tokens=25):
    parts = [{"text": "Perhaps angry?", "thought": True}, {"text": text}]
    details = [{"modality": "AUDIO", "tokenCount": audio_tokens}] if audio_tokens else []
    return {
        "candidates": [{"finishReason": finish} | ({"content": {"parts": parts}} if text else {})],
        "usageMetadata": {
            "promptTokenCount": 30,
            "candidatesTokenCount": 2,
            "promptTokensDetails": details,
        },
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server.provider
        call = self._read(self.rfile.read(int(self.headers["Content-Length"])))
        with provider.lock:
            provider.calls.append(call)
            scripted = provider.script.pop(0) if provider.script else None
            provider.in_flight += 1
            provider.most_in_flight = max(provider.most_in_flight, provider.in_flight)
        time.sleep(max(0, call.time + provider.latency - time.monotonic()))
        response = scripted or self._answer(call, provider)
        with provider.lock:
            provider.in_flight -= 1
        if response == "hang up":
            self.close_connection = True
            return
        status, body, *headers = response
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {**dict(*headers), "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _read(self, data):
        call = Call(self.path, {k.lower(): v for k, v in self.headers.items()}, {})
        if "/v1/audio/" in self.path:
            form = email.message_from_bytes(
                f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + data
            )
            (part,) = form.get_payload()
            call.body = {"field": part.get_param("name", header="content-disposition")}
            call.body["filename"] = part.get_filename()
            call.clips.append(soundfile.read(io.BytesIO(part.get_payload(decode=True))))
            return call
        call.body = json.loads(data)
        turns = call.body.get("messages") or call.body["contents"]
        content = turns[-1].get("content") or turns[-1]["parts"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            if "text" in part:
                call.texts.append(part["text"])
                continue
            audio = part.get("input_audio") or part.get("audio_url") or part["inlineData"]
            encoded = (audio.get("data") or audio["url"]).rpartition(",")[2]
            call.clips.append(soundfile.read(io.BytesIO(base64.urlsafe_b64decode(encoded))))
        return call

    def _answer(self, call, provider):
        given = call.headers.get("x-goog-api-key") or call.headers.get("authorization", "")
        if not call.headers.get("modal-secret", given).endswith(KEY):
            if "generateContent" in call.path:
                message = "API key not valid. Please pass a valid API key."
                return 400, {"error": {"code": 400, "message": message}}
            return 401, {"error": {"message": f"Incorrect API key provided: {given}"}}
        text = provider.say(call)
        if "generateContent" in call.path:
            return 200, candidate(text)
        if "/v1/audio/" in call.path:
            said = text.replace("fearful", "scared")
            scores = {label: 0.6 if label == said else 0.1 for label in ORUK_LABELS}
            return 200, {"scores": scores | {"bored": 0.9}, "labels": []}
        if "compatible-mode" in call.path and not call.body.get("stream"):
            return 400, {"error": {"message": "This model only supports stream mode"}}
        if not call.body.get("stream"):
            return 200, completion(text, reasoning="Perhaps angry?")
        deltas = [{"choices": [{"delta": {"content": piece}}]} for piece in (text[:2], text[2:])]
        end = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
        return 200, events(
            *deltas, end, {"choices": [], "usage": completion("")["usage"]}, "[DONE]"
        )

    def log_message(self, *arguments):
        pass
