"""Expert claims for the small singing release, models that coach, and a rule-based judge."""

import json

from support import read_rows, write_rows
from support.other_releases import TAKES, hertz_of


def own_issue(hertz):
    return f"Wobbles around {hertz} hertz."


def add_claims(folder):
    """Each recording gets one issue of its own, one that all share, and one other claim."""
    blocks, claims = [], []
    for row in read_rows(folder / "annotations/recordings.jsonl"):
        name = row["recording_id"]
        said = {
            "ann1": (["PITCH"], [("issue", own_issue(TAKES[name[2:]])), ("strength", "Warm.")]),
            "ann2": (["VOCALIZATION", "BREATH"], [("issue", "Airy tone."), ("issue", " ")]),
        }
        for annotator, (categories, entries) in said.items():
            block = {"block_uid": f"{name}_{annotator}", "recording_id": name}
            blocks.append(block | {"annotator_id": annotator, "categories": categories})
            claims += [
                block | {"local_claim_id": f"c{n}", "claim_type": kind, "text": text}
                for n, (kind, text) in enumerate(entries, 1)
            ]
    write_rows(folder / "annotations/feedback_blocks.jsonl", blocks)
    write_rows(folder / "annotations/atomic_claims.jsonl", claims[::-1])
    return folder


def feedback(*pairs):
    """A reply under the main protocol, from (diagnosis, advice) pairs."""
    return json.dumps(
        {
            f"{kind}_claims": [
                {"id": f"{kind[0]}{n}", "category": "PITCH", "text": pair[side]}
                for n, pair in enumerate(pairs, 1)
            ]
            for side, kind in enumerate(("diagnosis", "prescription"))
        }
    )


def template(request):
    return feedback(("Airy tone.", "Hum for a minute."), ("Too slow.", "Scream daily."))


def oracle(request):
    clip = request.audio[0]
    issue = own_issue(hertz_of(clip.samples, clip.sample_rate))
    return feedback((issue, "Hum on one note."), ("airy", "Try harder."), ("Late.", "Hum in time."))


def verdict(text):
    """The same text is a strict hit, a part of it a coarse one, and "Not" before it a denial."""
    document = json.loads(text)
    if "feedback" in document:
        pairs = [line.split(" So: ") for line in document["feedback"].splitlines()]
        return feedback(*pairs)
    if "model_prescriptions" in document:
        labels = {"Hum": "VALID", "Try": "WEAK", "Scream": "VOCALLY_INAPPROPRIATE"}
        judgments = [
            {"prescription_id": p["id"], "label": labels.get(p["text"].split()[0], "INVALID")}
            for p in document["model_prescriptions"]
        ]
        return json.dumps({"judgments": judgments})
    judgments = []
    for expert in document["ground_truth_claims"]:
        label, matched = "MISS", []
        for claim in document["model_claims"]:
            if claim["text"] == f"Not {expert['text']}":
                label, matched = "CONTRADICT", [claim["id"]]
            elif claim["text"].lower() in expert["text"].lower():
                strict = claim["text"] == expert["text"]
                label, matched = "STRICT_HIT" if strict else "COARSE_HIT", [claim["id"]]
        judgments.append(
            {"gt_id": expert["id"], "label": label, "matched_model_claim_ids": matched}
        )
    return json.dumps({"judgments": judgments})


def judge(request):
    return verdict(request.text)


def harsh_judge(request):
    return verdict(request.text).replace("COARSE_HIT", "MISS").replace("WEAK", "INVALID")
