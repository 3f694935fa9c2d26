"""The examples in the metrics' docstrings and cards, which need no data and no model."""

import doctest
import importlib

import pytest

import vocaleval
from support import ROOT
from support.examples import modules_with_examples


@pytest.mark.parametrize("name", modules_with_examples("metrics"))
def test_docstring_examples(name):
    outcome = doctest.testmod(importlib.import_module(name), extraglobs={"vocaleval": vocaleval})
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize(
    "card", sorted(ROOT.glob("metrics/*/README.md")), ids=lambda p: p.parent.name
)
def test_the_cards_examples(card):
    outcome = doctest.testfile(str(card), module_relative=False, encoding="utf-8")
    assert outcome.attempted > 0
    assert outcome.failed == 0
