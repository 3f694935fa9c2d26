"""Reading what an earlier release stored as today's format has it. No file is changed.

Format 1 recorded too little to show which model gave its replies, so its folders open, and do not
resume. Its audits, probes, thresholds and verdicts need no change.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.signature import Signature, heard_fields, items_field, replies_field

Document = dict[str, Any]

# Where format 1 found each official set. Only audio that came from there is known to be its own.
_RELEASES = ("ynklab/vocalgrad", "besimple-ai/vocal-affect-bench", "Hayeonbang/VocalCoachBench")
_UNPROVEN = "vocaleval 0.1.0 did not compare its audio with the release's"


def record(stored: Document) -> Document:
    """Return a ``run.json`` of any format as format 2."""
    if stored["format_version"] > 1:
        return stored
    data, options = stored["data"], stored.get("task_options")
    if options is None:  # The first release spread them out, and stored a variant as the protocol.
        protocol = None if stored.get("protocol") == "main" else stored.get("protocol")
        options = {
            "protocol": protocol,
            "variant": protocol,
            "audio_dir": data.get("audio_dirs"),
            "examples": data.get("examples"),
            "prompts": stored["prompt"].get("source"),
        }
    difference = None
    if not data["official"]:
        difference = "the run was made on other data with the same ids"
    elif data["location"] not in _RELEASES or options.get("audio_dir"):
        difference = _UNPROVEN
    return (
        {"protocol": "main", "caveats": [], "invocations": []}
        | stored
        | {
            "task_options": options,
            "data": data | {"difference": difference},
            "prompt": {"name": "official"} | stored["prompt"],
            "decoding": {k: v for k, v in stored["decoding"].items() if k != "sampler"},
        }
    )


def can_resume(stored: Mapping[str, Any]) -> bool:
    """Tell whether a record has what it takes to check a later launch against it."""
    return isinstance(stored.get("identity"), dict)


def is_old_summary(stored: Document) -> bool:
    """Tell whether 0.1.0 wrote a ``results.json``. Its fields are still the same nine."""
    return Signature.parse(stored["signature"]).get("version") == "0.1.0"


def summary(stored: Document, run: Mapping[str, Any], rows: Sequence[Response]) -> Document:
    """Return a ``results.json`` of 0.1.0 as it is today, given its run's record and replies.

    The numbers stay. The signature gains what it lacked, and loses any claim that was not proven.
    """
    signature, details = Signature.parse(stored["signature"]), dict(stored["details"])
    fields: dict[str, str | None] = dict(signature.fields)
    size = signature.get("items").partition("-")[0]
    details["scope"] = details.get("scope") or {
        "data": "custom" if signature.get("data").startswith("custom-") else "official",
        "sample_size": int(size) if size.isdecimal() else None,
    }
    if size.isdecimal() and (ids := run["selection"]["ids"]):
        fields["items"] = items_field(ids, int(size))
    decoding, _, seed = signature.get("decoding").partition(",seed=")
    seed, comma, rest = seed.partition(",")
    fields |= {"decoding": decoding + comma + rest, "seed": seed or signature.get("seed")}
    doubts = []
    if run["data"]["difference"] == _UNPROVEN:
        fields["data"] = f"custom-{run['data']['fingerprint'][:7]}"
        details["scope"] = details["scope"] | {"data": "custom"}
        doubts.append(f"The data counts as custom, since {_UNPROVEN}.")
    if signature.get("judge").startswith("official") and "content" in details["judge"]:
        fields["judge"] = signature.get("judge").replace("official", "other")
        doubts.append("The model that the judge's server answered with was not recorded.")
    asked = details["scope"]["sample_size"] or run["data"]["items"]
    lacking = sum(details.get(count, 0) for count in ("n_absent", "n_failed", "n_missing_audio"))
    fields |= heard_fields(rows) | {"replies": replies_field(asked - lacking, asked)}
    fields["version"] = fields.pop("version", None)
    return stored | {
        "details": details,
        "signature": str(Signature(signature.name, {k: v for k, v in fields.items() if v})),
        "official": stored["official"] and not doubts,
        "warnings": [*doubts, *stored["warnings"]],
    }
