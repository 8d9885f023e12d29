"""The features of new parsers. A trained parser carries its own copy. ``0`` is the bias."""

from __future__ import annotations

from smt.templates import listed

#: For Penn tags ``tag`` is the tag and ``class`` its first two letters. For positional tags
#: ``tag`` is the word class with the case. With UPOS, that is the class, and ``tag`` adds the case
#: and a coarse XPOS.
TOKEN_FACTS = ("word", "lemma", "suffix", "tag", "class")

TRANSITIONS = listed("""
    0, word[s0], tag[s0], word[s0] tag[s0], word[s1], tag[s1], word[s1] tag[s1],
    word[b0], tag[b0], word[b0] tag[b0], word[b1], word[b1] tag[b1], word[b2],
    lemma[s0] lemma[b0], lemma[s0] tag[s0] tag[b0], tag[s0] lemma[b0] tag[b0], tag[s0] tag[b0],
    lemma[s1] lemma[s0], lemma[s1] tag[s1] tag[s0], tag[s1] lemma[s0] tag[s0], tag[s1] tag[s0],
    tag[b0] tag[b1], word[b0] tag[b1] class[s0], word[b1] tag[b0] class[s0], suffix[s0] suffix[b0],
    tag[s0] tag[b0] tag[b1], tag[b0] tag[b1] tag[b2], tag[s1] tag[s0] tag[b0],
    tag[s2] tag[s1] tag[s0], class[s1] class[s0] class[b0] class[b1],
    class[s0] class[b0] class[b1] class[b2], class[s2] class[s1] class[s0] class[b0],
    class[b0] class[b1] class[b2] class[b3], class[s1] class[s0] word[b0],
    tag[s0] tag[s0l] tag[b0], tag[s0] tag[s0r] tag[b0], tag[s0] tag[b0] tag[b0l],
    tag[s1] tag[s0] tag[s0l], tag[s1] tag[s0] tag[s0r], tag[s1] tag[s1r] tag[s0],
    tag[s1] tag[s1l] tag[s0], tag[s0] tag[s0l] tag[s0l2], tag[s0] tag[s0r] tag[s0r2],
    tag[b0] tag[b0l] tag[b0l2], tag[s1] tag[s1r] tag[s1r2],
    word[s0l] class[s0] class[s1], word[s0l] lemma[s1], word[s0l] lemma[s0] class[s1],
    word[b0l] class[b0] class[s0], word[b0l] lemma[s0], word[s0l] class[s0] class[b0],
    word[s0r] class[s0], word[s1l] class[s1] class[s0], word[s0l] word[s1l], word[s0l] word[b0l],
    word[s0l2] class[s0] class[s1], word[b0l2] class[b0] class[s0],
    class[s0] class[s0l] class[b0] class[b0l], class[s1] class[s1l] class[s0] class[s0l],
    tag[s0before] tag[s0] tag[s0after], class[s0] class[s0after] class[b0before] class[b0],
    distance[b0] word[s0], distance[b0] word[b0], distance[b0] tag[s0] tag[b0],
    distance[s1] word[s0], distance[s1] word[s1], distance[s1] tag[s1] tag[s0],
    lefts[s0] tag[s0], rights[s0] tag[s0], lefts[s0] lemma[s0], rights[s0] lemma[s0],
    lefts[b0] tag[b0] class[s0], rights[s1] tag[s1] class[s0], rights[s1] lemma[s1]
""")
AGREEMENTS = listed("""
    agreement[b0] tag[s0] class[b0], agreement[s1] tag[s0] class[s1],
    agreement[b1] class[s0] class[b0] class[b1], agreement[s1] agreement[b0] class[s0] class[b0],
    agreement[s2] agreement[s1] class[s0]
""")

#: A relation is chosen for ``d``, a dependent of ``h``, which depends on ``g``. ``first`` and
#: ``last`` are the outermost dependents of ``d``. The side and distance are those of the arc.
RELATION_PLACES = ("d", "h", "g", "first", "last", "before", "after")
RELATIONS = listed("""
    0, word[d], tag[d] side[d], lemma[d] class[h] side[d], lemma[h] tag[d] side[d],
    tag[d] tag[h] side[d], class[d] class[h] distance[d], lemma[d] lemma[h], suffix[d] class[h],
    word[first] class[d] class[h], tag[first] tag[d] class[h] side[d], word[first] lemma[h],
    tag[last] tag[d] side[d], class[d] tag[h] class[g] side[d], tag[before] tag[d] side[d],
    tag[after] tag[d] side[d], word[before] class[d], word[after] class[d],
    dependents[d] class[d] class[h], dependents[h] tag[d] side[d], agreement[d] tag[d] class[h]
""")
