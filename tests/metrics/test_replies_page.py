"""The table of replies in docs/methods.md shows what the readers do, and so do further cases."""

import pytest

from support import ROOT
from vocaleval.metrics.replies import ChoiceParser, LabelsParser, read_option, read_rating


def option(reply, options):
    at = read_option(reply, options)
    return None if at is None else options[at]


def rating(reply, scale):
    value = read_rating(reply, *map(float, scale))
    return None if value is None else f"{value:g}"


def labels(reply, choices):
    found = LabelsParser(choices)(reply)
    return None if found is None else ", ".join(sorted(found)) or "No labels"


READERS = {
    "Label": lambda reply, choices: ChoiceParser(choices)(reply),
    "Option": option,
    "Rating": rating,
    "Labels": labels,
}
PAGE = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
TABLE = PAGE.split("| Type | Given | Reply | Read as |\n")[1].split("\n\n")[0]
SHOWN = [tuple(line[2:-2].split(" | ")) for line in TABLE.splitlines()[1:]]
FURTHER = [
    ("Label", "happy, sad", "It could be happy. The answer is sad.", "sad"),
    ("Label", "happy, sad", "Send the clip and I'd be happy to help.", "Unparsed"),
    ("Label", "happy, very happy", "She sounds very happy.", "very happy"),
    ("Label", "yes, no", "No, there is no siren.", "no"),
    ("Label", "yes, no", "There is no audio", "Unparsed"),
    ("Label", "A, B, C", "(C) A kettle whistling", "C"),
    ("Label", "高兴, 生气", "他很生气", "生气"),
    ("Option", "A bell, A kettle", "I hear the kettle.", "A kettle"),
    ("Option", "A bell, A kettle", "B. A bell", "Unparsed"),
    ("Option", "A bell, A kettle", "Speaker B is louder.", "Unparsed"),
    ("Option", "C, G, A", "C. A", "A"),
    ("Option", "C, G, A", "A", "C"),
    ("Option", "C, G, A", "The note is C.", "Unparsed"),
    ("Rating", "1, 5", "4 out of 5", "4"),
    ("Rating", "1, 5", "Four", "4"),
    ("Rating", "1, 5", "3,5", "3.5"),
    ("Rating", "1, 5", "Noise 2/5, clarity 4/5", "Unparsed"),
    ("Rating", "1, 5", "4/10", "Unparsed"),
    ("Rating", "1, 5", "6", "Unparsed"),
    ("Labels", "dog, rain, siren", '["rain", "dog"]', "dog, rain"),
    ("Labels", "dog, rain, siren", "Rain, and a dog or a siren", "rain"),
    ("Labels", "dog, rain, siren", "Of dog, rain and siren, I hear rain.", "Unparsed"),
    ("Labels", "dog, rain, siren", "None", "No labels"),
    ("Labels", "dog, rain, siren", "I cannot listen to audio.", "Unparsed"),
]


def test_the_page_shows_every_type_of_answer():
    assert {row[0] for row in SHOWN} == set(READERS)


@pytest.mark.parametrize(("kind", "given", "reply", "expected"), SHOWN + FURTHER)
def test_each_row(kind, given, reply, expected):
    assert (READERS[kind](reply, given.split(", ")) or "Unparsed") == expected
