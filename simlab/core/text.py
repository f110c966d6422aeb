"""Decoding of users' text files."""

import charset_normalizer

from simlab.core.errors import InputError, KeyPath


def decode_text(content: bytes, name: object, path: KeyPath = ()) -> str:
    """Decode `content` by its byte-order mark, else as UTF-8 if valid, else as Windows-1252."""
    # `chunk_size=0` disables the library's language heuristics. With any sample of the text, they
    # misread some valid UTF-8, such as "CO₂", and reject some valid Windows-1252.
    text = charset_normalizer.from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        chunk_size=0,
        steps=1,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.", path
        )
    return str(text)
