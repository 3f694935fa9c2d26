"""OpenAI's ``POST /audio/transcriptions``, as its API reference describes it.

The request is a form with a ``file`` and a ``model``. The reply has ``text``, and ``usage`` in
tokens or, for whisper-1, as a duration.
"""

import math


def answer(call, provider):
    if not (call.body.get("model") and call.clips):
        return 400, {
            "error": {"message": "Give a model and a file.", "type": "invalid_request_error"}
        }
    text, audio = provider.say(call), provider.audio_tokens(call)
    usage = {"type": "duration", "seconds": math.ceil(call.seconds)}
    if call.body["model"] != "whisper-1":
        usage = {
            "type": "tokens",
            "input_tokens": audio,
            "input_token_details": {"audio_tokens": audio, "text_tokens": 0},
            "output_tokens": len(text.split()),
            "total_tokens": audio + len(text.split()),
        }
    return 200, {"text": text, "usage": usage}
