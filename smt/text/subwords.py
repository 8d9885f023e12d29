"""This module joins the subword pieces of SentencePiece and of BPE into words."""

from __future__ import annotations

import re
from collections.abc import Sequence

WHOLE_WORDS, SENTENCEPIECE, BPE = range(3)

_WORD_START = "▁".encode()
_CONTINUED = re.compile(rb"(?<!\S)\S*[^\s@]@@ ")
_BPE_JOINT = re.compile(rb"@@(?: +|$)", re.MULTILINE)
#: SentencePiece spells a character that it lacks as bytes.
_BYTE_PIECES = re.compile(rb"(?:<0x[0-9A-F]{2}>)+")
#: Pieces that stand for no text, which a model's own tokens may still have.
_MARKERS = re.compile(rb"<(?:/?s|pad)>")
_SAMPLE_LINES = 3000
#: With fewer distinct pieces than this, an occasional @@ is taken to be part of the text.
_FEWEST_RARE_PIECES = 4


def subword_scheme(lines: Sequence[bytes]) -> int:
    """Detect how the lines are split into subwords: `SENTENCEPIECE`, `BPE` or `WHOLE_WORDS`.

    >>> subword_scheme([b"sle@@ eps"]) == BPE, subword_scheme([b"@@ -1 +1 @@ a"]) == WHOLE_WORDS
    (True, True)
    """
    filled = list(filter(None, map(bytes.strip, lines)))
    if 2 * sum(_WORD_START in line for line in filled) > len(filled):
        return SENTENCEPIECE
    by_line = [pieces for line in filled if b"@@ " in line and (pieces := _CONTINUED.findall(line))]
    # A large vocabulary leaves most sentences whole.
    rarest = 500 if len(set().union(*by_line)) >= _FEWEST_RARE_PIECES else 10
    return BPE if rarest * len(by_line) > len(filled) else WHOLE_WORDS


def _character(pieces: re.Match[bytes]) -> bytes:
    spelled = bytes.fromhex(pieces[0].replace(b"<0x", b"").replace(b">", b"").decode())
    return spelled.decode(errors="replace").replace("\n", " ").encode()


def join_pieces(text: bytes, scheme: int) -> bytes:
    """Turn lines of subword pieces, which spaces separate, into lines of words.

    >>> join_pieces("▁czar nego ▁ <0xC5> <0xBC> uka".encode(), SENTENCEPIECE).decode()
    ' czarnego żuka'
    """
    if scheme == BPE:
        return _BPE_JOINT.sub(b"", text)
    text = _MARKERS.sub(b"", text)
    return _BYTE_PIECES.sub(_character, text.replace(b" ", b"").replace(_WORD_START, b" "))


def scheme_of(lines: Sequence[str]) -> int:
    """Return the `subword_scheme` of a sample of lines from all over a text."""
    return subword_scheme(list(map(str.encode, lines[:: len(lines) // _SAMPLE_LINES + 1])))


def in_whole_words(lines: list[str], scheme: int | None = None) -> list[str]:
    """Return the lines with their subword pieces joined. By default the ``scheme`` is detected.

    >>> in_whole_words(["he sle@@ eps", "soundly"])
    ['he sleeps', 'soundly']
    """
    scheme = scheme_of(lines) if scheme is None else scheme
    if scheme == WHOLE_WORDS or not lines:
        return lines
    text = "\n".join(line.replace("\n", " ") for line in lines).encode()
    return list(map(str.strip, join_pieces(text, scheme).decode().split("\n")))
