"""The loopback server, which decodes each request and hands it to its provider's stand-in."""

import base64
import email
import io
import json
import math
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import soundfile

from support.providers import chat, gemini, oruk, realtime, transcription


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    texts: list = field(default_factory=list)
    clips: list = field(default_factory=list)
    time: float = field(default_factory=time.monotonic)
    sampling: dict = field(default_factory=dict)  # With vLLM's defaults filled in.
    spoke: bool = False

    @property
    def seconds(self):
        return sum(len(samples) / rate for samples, rate in self.clips)


class StandInProvider:
    """``say(call)`` gives the reply's text. ``script`` holds raw responses to give first.

    A scripted response is a status, a body and any headers, or "hang up", or "trickle".
    """

    def __init__(self, say=lambda call: "neutral", latency=0):
        self.say, self.latency = say, latency
        self.served = None  # The model that responses name, if not the one that is asked for.
        self.server = "vllm"  # See the module `chat`.
        self.thinking_tokens = 0
        self.window_seconds = math.inf  # The server drops the audio after this.
        self.audio_count = "given"  # Or "absent", "zero" or "not even in the input".
        self.tokens_around_clip = 0  # A template's markers, or a gateway's notice.
        self.hung_up = threading.Event()  # The client closed a trickling response.
        self.script, self.calls = [], []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def audio_tokens(self, call):
        """Count 25 tokens a second, as Qwen2-Audio does."""
        heard = (min(len(samples) / rate, self.window_seconds) for samples, rate in call.clips)
        return sum(math.ceil(25 * seconds) for seconds in heard)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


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
        if response == "trickle":
            self._trickle()
            return
        self._respond(*response)

    def do_GET(self):
        """Open a Realtime session."""
        provider = self.server.provider
        call = Call(self.path, {k.lower(): v for k, v in self.headers.items()}, {})
        with provider.lock:
            provider.calls.append(call)
            scripted = provider.script.pop(0) if provider.script else None
        self.close_connection = True
        if isinstance(scripted, dict) and "handshake" in scripted:
            self._respond(*scripted["handshake"])
        else:
            realtime.Session(self, call, scripted).serve()

    def _respond(self, status, body, *headers):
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
            *fields, part = form.get_payload()
            call.body = {"field": part.get_param("name", header="content-disposition")}
            call.body["filename"] = part.get_filename()
            for own in fields:
                call.body[own.get_param("name", header="content-disposition")] = own.get_payload()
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
        if "generateContent" in call.path:
            return gemini.answer(call, provider)
        if call.path.endswith("/audio/transcriptions"):
            return transcription.answer(call, provider)
        return (oruk if "/v1/audio/" in call.path else chat).answer(call, provider)

    def _trickle(self):
        """Keep the connection alive with blank lines, as a gateway does for a stuck model."""
        self.close_connection = True
        self.send_response(200)
        self.end_headers()
        try:
            while True:
                self.wfile.write(b"\n")
                time.sleep(0.02)
        except OSError:
            self.server.provider.hung_up.set()

    def log_message(self, *arguments):
        pass
