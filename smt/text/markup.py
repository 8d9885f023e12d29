"""This module finds the inline tags and the placeholders of subtitles and interface strings.

`masked` overwrites them with fillers, so that every word keeps its place in the line.
"""

from __future__ import annotations

import re

#: These are the fields of printf, Python, ICU, Qt, .NET and shell templates.
PLACEHOLDER = r"""
      %(?:\(\w{1,64}\)|\d{1,2}\$)?[-+\#0]?\d{0,3}(?:\.\d{1,3})?(?:ll?|[hz])?[sdiufgxc@](?![a-z]{2})
    | (?<!\d)%\d{1,2}(?!\d) | (?<!\d)%\w{1,64}% | %\{\w{1,64}\}
    | \{\{[^{}\n]{1,64}\}\} | \$?\{[\w.]{0,64}(?:![rsa])?(?::[^\s{}]{0,16})?\}
    | \$[A-Za-z_]\w{0,64}
"""
#: These are the tags of HTML and XML, also as Moses escapes them, of ASS, MicroDVD and BBCode.
_TAG = r"""
      (?:<|&lt;) /?[A-Za-z\d][\w:.-]{0,64} (?:\ [^<>\n]{0,500}?)?? /? (?:>|&gt;)
    | (?:<|&lt;)\ (?:/\ )?[A-Za-z]{1,8}\ (?:/\ )?(?:>|&gt;)
    | \{\\[^{}\n]{0,500}\} | \{[yYcCfFsS]:[^{}\n]{1,64}\}
    | \[/?(?i:[bius]|url|colou?r|size|font|quote|code)(?:=[^\]\n]{0,500})?\]
"""
_BREAK = r"(?:<|&lt;)(?i:br\ ?/?|/?(?:p|li|div|t[dhr]))(?:>|&gt;) | \\[Nnth] | &nbsp;"
_MARKUP = re.compile(rf"(?P<gap>{_BREAK}) | (?P<tag>{_TAG}) | (?P<field>{PLACEHOLDER})", re.VERBOSE)
_MAY_HAVE_MARKUP = re.compile(r"[<%{$\[\\]|&lt;|&nbsp;")

#: Unicode sets these two characters aside for a program's own use, so no text has them.
IN_TAG, IN_PLACEHOLDER = "\ufdd0", "\ufdd1"
FILLERS = IN_TAG + IN_PLACEHOLDER
_FILLER_OF = {"gap": "\xa0", "tag": IN_TAG, "field": IN_PLACEHOLDER}
_UNSPACED = re.compile(r"[^\x00- ]")


def masked(line: str) -> str:
    r"""Return the line with a filler for each character of its markup. Spaces stay as they are.

    A tag that breaks the line, such as ``<br>``, becomes no-break spaces.

    >>> masked("<a b>kot</a> %d").replace(IN_TAG, "_").replace(IN_PLACEHOLDER, "?")
    '__ __kot____ ??'
    """
    if not _MAY_HAVE_MARKUP.search(line):
        return line
    return _MARKUP.sub(
        lambda match: _UNSPACED.sub(_FILLER_OF[str(match.lastgroup)], match[0]), line
    )


def without_fillers(text: str) -> str:
    return text.replace(IN_TAG, "").replace(IN_PLACEHOLDER, "")
