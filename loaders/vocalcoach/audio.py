"""Finding the singing: in the release where it is packaged, or else in the user's folders."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import name_key, walk_files
from vocaleval.loaders.dataset import AudioFile, MissingAudio
from vocaleval.loaders.sources import Source, inside_release
from vocaleval.loaders.tables import Row

MAX_SECONDS = 180.0

_WHERE = {
    "damp": "https://zenodo.org/records/3596940, under Smule's research data licence",
    "popbutfy": "https://github.com/MoonInTheRiver/NeuralSVB",
    "medleydb": "https://medleydb.weebly.com",
}


class AudioFinder:
    """Says where each recording or segment is, or which source it must come from."""

    def __init__(
        self, source: Source, root: str, recordings: Mapping[str, Row], folders: Sequence[Path]
    ) -> None:
        self._source, self._root, self._recordings = source, root, recordings
        self._owners = Counter(name_key(row.text("audio_filename")) for row in recordings.values())
        self._found: dict[str, dict[Path, None]] = {}
        for folder in folders:
            if not folder.is_dir():
                raise InputError(
                    f"{folder} is not a folder. Give {option('audio_dir')} a folder of audio."
                )
            for path in walk_files(folder):
                self._found.setdefault(name_key(path.name), {})[path.resolve()] = None

    def recording(self, audio_id: str) -> AudioFile | MissingAudio:
        """Return a whole recording, of which the protocol plays the first 180 seconds."""
        row = self._recordings[audio_id]
        name = PurePosixPath(row.text("audio_filename", "audio_path").replace("\\", "/"))
        # A file named after its recording_id settles which of two namesakes it is.
        own = f"{row.text('recording_id')}{name.suffix or '.wav'}"
        path = self._packaged(row, "audio_path") or self._search(own, row)
        path = path or self._by_file_name(name.name, own, row)
        return (
            AudioFile(path, most_seconds=MAX_SECONDS) if path else _missing(name.name or own, row)
        )

    def segment(self, row: Row, audio_id: str) -> AudioFile | MissingAudio:
        """Return a segment's own clip, or else that stretch of its recording."""
        if path := self._packaged(row, "clip_path") or self._search(row.text("clip_filename"), row):
            return AudioFile(path, most_seconds=MAX_SECONDS)
        start, end = row.seconds("overlap_start"), row.seconds("overlap_end")
        if audio_id not in self._recordings or start is None or end is None:
            return _missing(row.text("clip_filename", "clip_path", "event_uid"), row)
        if not 0 <= start < end:
            raise InputError(f"{row.where}: the segment runs from {start} to {end} s. Correct it.")
        whole = self.recording(audio_id)
        if isinstance(whole, MissingAudio):
            return whole
        return AudioFile(whole.name, (start, end), MAX_SECONDS)

    def _packaged(self, row: Row, column: str) -> str | None:
        if not row.text(column):
            return None
        name = self._root + inside_release(row.text(column), row.where)
        return name if self._source.revision or self._source.find(name) else None

    def _by_file_name(self, name: str, own: str, row: Row) -> str | None:
        path = self._search(name, row)
        if path and self._owners[name_key(name)] > 1:
            raise InputError(
                f"{path} is ambiguous: several recordings have that file name. If it is "
                f"{row.text('recording_id')!r}, rename it {own}."
            )
        return path

    def _search(self, name: str, row: Row) -> str | None:
        paths = list(self._found.get(name_key(name), ()))
        if len(paths) > 1:
            raise InputError(
                f"{name} is ambiguous: it could be {paths[0]} or {paths[1]} ({row.where}). Remove "
                f"one, or give {option('audio_dir')} a narrower folder."
            )
        return str(paths[0]) if paths else None


def _missing(name: str, row: Row) -> MissingAudio:
    source = row.text("source_dataset") or "an unnamed source"
    known = (where for key, where in _WHERE.items() if source.lower().startswith(key))
    return MissingAudio(name, source, next(known, "see annotations/source_datasets.jsonl"))
