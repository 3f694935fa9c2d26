"""Small releases in the layouts of VocalAffectBench and VocalCoachBench."""

import shutil

import numpy as np
import soundfile

from support import read_rows, shared, write_rows

EMOTIONS = ("angry", "disgusted", "fearful", "happy", "neutral", "sad", "surprised")
RATE = 8000


def write_tone(path, hertz, seconds=1.0, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    time = np.arange(round(seconds * rate)) / rate
    soundfile.write(path, 0.3 * np.sin(2 * np.pi * hertz * time), rate)


def hertz_of(samples, rate):
    return round(int(np.abs(np.fft.rfft(samples[:rate], rate)).argmax()), -2)


def affect_release(folder, seconds=(1.0, 1.5)):
    """A clip of each length for each emotion. The nth emotion is a tone of n hundred Hz."""
    rows = []
    for number, emotion in enumerate(EMOTIONS, 1):
        for take, length in enumerate(seconds):
            name = f"0{number}{take}"
            write_tone(folder / f"audio/{name}.wav", 100 * number, length)
            row = {"audio_id": name, "file_name": f"audio/{name}.wav", "required_emotion": emotion}
            rows.append(row | {"duration_seconds": length, "sample_rate": RATE, "channels": 1})
    write_rows(folder / "data/metadata.jsonl", rows)
    return folder


def emotion_of(samples, rate):
    return EMOTIONS[hertz_of(samples, rate) // 100 - 1]


def empath(request):
    clip = request.audio[0]
    return f"They sound {emotion_of(clip.samples, clip.sample_rate)}."


# A recording is a tone. The higher it is, the better the experts think it.
TAKES = {"10": 100, "2": 200, "9": 300, "007": 400, "song (2)": 500, "solo": 600}
TRIPLETS = {"t1": ["9", "10", "2"], "t2": ["007", "9", "2"]}
EXPERTS = (["BREATH", "PHONATION", "PITCH"], ["RHYTHM", "BREATH", "DICTION"])


def coach_release(folder, extra):
    """Two packaged recordings, and four same-song ones whose audio goes in ``extra``."""
    recordings = []
    for name, hertz in TAKES.items():
        packaged = hertz >= 500
        path = f"audio/diverse_song/{name}.wav"
        write_tone(folder / path if packaged else extra / f"deep/{name}.wav", hertz, 2)
        recordings.append(
            {
                "recording_id": f"{'B' if packaged else 'A'}_{name}",
                "dataset": "B" if packaged else "A",
                "audio_path": path if packaged else None,
                "audio_filename": f"{name}.wav",
                "source_dataset": "URSing" if packaged else "DAMP-S-AG",
                "song_title": 7 if packaged else "Amazing Grace",
            }
        )
    write_tone(folder / "audio/segment_clips_iou03/e1.wav", 700, 1.25)
    events = [
        ("e1", "solo", ["BREATH"], "audio/segment_clips_iou03/e1.wav"),
        ("e2", "song (2)", ["PHONATION", "PITCH"], None),
        ("e3", "9", ["VOCALIZATION"], None),
    ]
    tables = {
        "recordings": recordings,
        "top3_issue_annotations": [
            {"audio_id": name, "top3_issues": labels} for labels in EXPERTS for name in TAKES
        ],
        "segment_consensus_events": [
            {"event_uid": uid, "audio_id": name, "consensus_issues": labels, "clip_path": clip}
            | {"overlap_start": 0.5, "overlap_end": 1.6}
            for uid, name, labels, clip in events
        ],
        "triplet_ranking_eval_units": [
            {
                "triplet_id": triplet,
                "benchmark_included": True,
                "audio_ids": names,
                "recording_ids": [f"A_{name}" for name in names],
                "reference_ranked_recording_ids_best_to_worst": [
                    [f"A_{name}" for name in sorted(names, key=TAKES.get, reverse=True)]
                ],
            }
            for triplet, names in TRIPLETS.items()
        ],
    }
    for name, rows in tables.items():
        write_rows(folder / f"annotations/{name}.jsonl", rows)
    return folder


def coach(request):
    """A model that ranks as the experts do, and names the first expert's issues."""
    pitches = [hertz_of(clip.samples, clip.sample_rate) for clip in request.audio]
    if len(pitches) == 2:
        return '{"winner": "%s"}' % "AB"[pitches[1] > pitches[0]]  # noqa: UP031
    labels = '"top3_issues": ["BREATH", "PHONATION", "PITCH"], "category": "BREATH"'
    return f'{{{labels}, "quality_score_0_5": {pitches[0] / 200}}}'


def real_releases(folder):
    """Both releases in one folder, from the reference audio and the sample annotations."""
    emotion, sample = shared("audio/emotion"), shared("cases/vocalcoach_sample/release")
    codes = dict(zip(("05", "07", "06", "03", "01", "04", "08"), EMOTIONS, strict=True))
    rows = [
        {"audio_id": path.stem, "file_name": f"audio/{path.name}"}
        | {"required_emotion": codes[path.stem[6:8]]}
        for path in sorted(emotion.glob("03-*.flac"))
    ]
    shutil.copytree(emotion, folder / "audio", copy_function=shutil.copyfile)
    write_rows(folder / "data/metadata.jsonl", rows)

    (folder / "singing").mkdir()
    for table in (sample / "annotations").iterdir():
        write_rows(folder / "annotations" / table.name, read_rows(table))
    long_songs = [shared("audio/singing/csd_en001b.mp3")]
    songs = sorted(shared("audio/singing").glob("*.flac"))
    for at, row in enumerate(read_rows(sample / "annotations/recordings.jsonl")):
        choice = songs if row["dataset"] == "A" else long_songs  # Segments come from set B.
        target = row["audio_path"] or f"singing/{row['audio_filename']}"
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(choice[at % len(choice)], folder / target)
    return folder
