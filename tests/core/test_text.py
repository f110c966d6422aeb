"""Tests that `decode_text` decodes valid bytes regardless of the characters encoded."""

from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simlab import InputError
from simlab.core.text import decode_text

PREFIXES = [
    "",
    "#",
    "# ",
    "°C",
    "é",
    "Ä",
    "€",
    "µg",
    "½",
    "«",
    "“",
    "–",
    '"',
    "1",
    "温度",
    "≈",
    "😀",
]
BODIES = [
    "",
    " Größe\nhorizon: 5\n",
    ",CO₂,y\n400,1,2\n",
    ",店,y\n1,東京,2\n",
    ",name\n1,José\n2,Šimon\n",
    ",ÄÖÜ,éèêë\n" + "3°,4€\n" * 30,
    ",y\n" + "1,2\n" * 3000 + "é,3\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_round_trips_for_any_first_character(encoding):
    for text in map("".join, product(PREFIXES, BODIES)):
        with suppress(UnicodeEncodeError):
            assert decode_text(text.encode(encoding), "file") == text


@settings(derandomize=True, max_examples=200)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_valid_utf8_round_trips(text):
    assert (
        decode_text(text.encode(), "file") == decode_text(text.encode("utf-8-sig"), "file") == text
    )


def test_unsupported_encoding_is_rejected():
    with pytest.raises(InputError, match="file is not text"):
        decode_text(b"x,y\n\x81\x8d,1\n", "file")
