"""The seven kinds of vocal issue, and the two different tables of other names for them."""

from vocaleval._errors import InputError

PARENTS = {
    "PITCH": "MUSICAL_ACCURACY",
    "RHYTHM": "MUSICAL_ACCURACY",
    "DICTION": "DELIVERY",
    "BREATH": "TECHNICAL_PRODUCTION",
    "VOCALIZATION": "TECHNICAL_PRODUCTION",
    "TECHNIQUE": "TECHNICAL_PRODUCTION",
    "EXPRESSION": "DELIVERY",
}
LABELS = tuple(PARENTS)


def _names(*aliases: str) -> dict[str, str]:
    """Map the labels to themselves, and then each label's aliases to it, in that order."""
    others = zip(LABELS, aliases, strict=True)
    return {label: label for label in LABELS} | {a: b for b, names in others for a in names.split()}


#: For ready-made labels, which must match as a whole.
SCORER_NAMES = _names(
    "PITCH_ACCURACY INTONATION",
    "TIMING",
    "ARTICULATION PRONUNCIATION",
    "RESPIRATION",
    "PHONATION TONE",
    "VOCAL_TECHNIQUE",
    "MUSICAL_EXPRESSION",
)
#: For words in a model's text. The order is the one in which the official parser looks for them.
TEXT_NAMES = _names(
    "INTONATION TUNING",
    "TIMING TEMPO",
    "ARTICULATION PRONUNCIATION",
    "BREATHING SUPPORT",
    "PHONATION VOCALISATION TONE",
    "PLACEMENT",
    "STYLE MUSICALITY",
)


def normalise(value: object) -> str | None:
    """Return the label that a ready-made prediction or reference stands for, or None."""
    return SCORER_NAMES.get(str(value).strip().upper().replace("-", "_").replace(" ", "_"))


def normalise_list(values: object) -> list[str]:
    """Drop a list's invalid and repeated labels. Anything but a list counts as empty."""
    if not isinstance(values, list):
        return []
    return list(dict.fromkeys(filter(None, map(normalise, values))))


def gold_label(value: object, where: str) -> str:
    """Check one label, which may be an alias such as ``phonation``."""
    if (label := normalise(value)) is None:
        raise InputError(f"{where}: unknown label {value!r:.80}. Use {', '.join(LABELS)}.")
    return label


def gold_labels(values: object, where: str, count: int | None = None) -> list[str]:
    """Check an expert's labels: at least one, or else the first ``count`` distinct ones."""
    labels = normalise_list(values)[:count]
    if len(labels) < (count or 1):
        raise InputError(
            f"{where}: {values!r:.80} is not a list of {count or 'one or more'} distinct labels. "
            f"Use {', '.join(LABELS)}."
        )
    return labels


def exact_labels(values: object, where: str, count: int | None = None) -> list[str]:
    """As ``gold_labels``, but refuse a list from which it would drop anything."""
    labels = gold_labels(values, where, count)
    if isinstance(values, list) and len(values) != len(labels):
        raise InputError(
            f"{where}: {values!r:.80} has an unknown, repeated or extra label. "
            f"Use {count or 'one or more'} of {', '.join(LABELS)}."
        )
    return labels
