"""Models of known accuracy on VocalGrad-style releases, and runs that stop halfway."""

import html
import json
import re
import zlib

from support.releases import listener, release_rows, write_release


def _draw(request):
    """A number below 100 that depends on the clip alone."""
    return zlib.crc32(request.audio[0].samples.tobytes()) % 100


def _wrong(request):
    return "It decreases." if "increases" in listener(request) else "It increases."


def strong(request):
    return listener(request) if _draw(request) < 78 else _wrong(request)


def twin(request):
    """Right about as often as `strong`, on other clips."""
    return listener(request) if _draw(request) >= 22 else _wrong(request)


def weaker(request):
    """Wrong wherever `strong` is, and on a few more clips."""
    return listener(request) if _draw(request) < 75 else _wrong(request)


def twelve_speakers(folder, categories=("volume",)):
    sources = [(f"s{n}_01", f"s{n}_001") for n in range(12)]
    return write_release(folder, release_rows(categories, sources))


def stop(folder, rows):
    """Leave a task's folder as a run that was killed after some rows leaves it."""
    (folder / "results.json").unlink()
    journal = folder / "responses.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[:rows]))


def stored_result(folder):
    return json.loads((folder / "results.json").read_text())


def blocks(page, kind):
    """Return the text of each of a page's `<pre>` elements of one class."""
    return [
        html.unescape(text) for text in re.findall(f'(?s)<pre class="{kind}">(.*?)</pre>', page)
    ]
