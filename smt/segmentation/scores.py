"""This module computes the measures of the CoNLL 2018 shared task on parsing from raw text.

The two corpora spell the same text, but may cut it differently. Their words are first aligned.
Each measure is then an F1: a word counts as right if it is aligned, and its annotation is right.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, owners_of
from smt.corpus import MISSING, Corpus
from smt.corpus.surface import GAP, surface_of
from smt.morphology.tags import in_order
from smt.text.vocabulary import composed, named
from smt.trees import read_heads, to_running

_UNIVERSAL_FEATURES = """Abbr Animacy Aspect Case Definite Degree Evident Foreign Gender Mood
    NumType Number Person Polarity Polite Poss PronType Reflex Tense VerbForm
    Voice""".split()  # noqa: SIM905
_FUNCTION_RELATIONS = ("aux", "case", "cc", "clf", "cop", "det", "mark")
_CONTENT_RELATIONS = """acl advcl advmod amod appos ccomp compound conj csubj dep discourse
    dislocated expl fixed flat goeswith iobj list nmod nsubj nummod obj obl orphan parataxis
    reparandum root vocative xcomp""".split()  # noqa: SIM905
_ROOT, _UNALIGNED = -1, -2


class _Word(NamedTuple):
    start: int  # Its token's span of the characters that are not white space.
    end: int
    is_multiword: bool
    form: str


class _Cuts(NamedTuple):
    """`_Cuts` says how a corpus cuts its text, which is counted without white space."""

    text: str
    tokens: Array  # Offsets into the text.
    sentences: Array
    words: list[_Word]

    @classmethod
    def of(cls, corpus: Corpus) -> _Cuts:
        surface = surface_of(corpus)
        bare = {token: unicodedata.normalize("NFD", GAP.sub("", token)) for token in surface.tokens}
        tokens = list(map(bare.__getitem__, surface.tokens))
        offsets, owners = offsets_of(list(map(len, tokens))), owners_of(surface.word_offsets())
        starts, ends = offsets[owners].tolist(), offsets[owners + 1].tolist()
        is_multiword = np.isin(owners, [*surface.splits]).tolist()
        forms = (
            form.lower() if is_part else composed(tokens[owner]).lower()
            for form, owner, is_part in zip(corpus["form"], owners.tolist(), is_multiword)
        )
        words = list(map(_Word, starts, ends, is_multiword, forms))
        return cls("".join(tokens), offsets, np.unique(offsets[surface.offsets]), words)


def _f1(right: int, gold: int, found: int) -> float:
    return 200 * int(right) / max(1, int(gold + found))


def _span_f1(gold: Array, found: Array) -> float:
    gold_spans, found_spans = (cuts[:-1] << 32 | cuts[1:] for cuts in (gold, found))
    return _f1(np.isin(found_spans, gold_spans).sum(), len(gold_spans), len(found_spans))


def _aligned(gold: list[_Word], found: list[_Word]) -> Iterator[tuple[int, int]]:
    """Yield the indices of each pair of aligned words.

    Words align if they have the same span. Around multiword tokens, they align by their forms.
    """
    at = other = 0
    while at < len(gold) and other < len(found):
        left, right = gold[at], found[other]
        if left.is_multiword or right.is_multiword:
            first = at + (not left.is_multiword and left.start < right.start)
            other_first = other + (not right.is_multiword and right.start < left.start)
            end = left.end if left.is_multiword else right.end
            at, other = _region_ends(gold, found, first, other_first, end)
            for one, another in _common_forms(gold[first:at], found[other_first:other]):
                yield first + one, other_first + another
        elif left[:2] == right[:2]:
            yield at, other
            at, other = at + 1, other + 1
        elif left.start <= right.start:
            at += 1
        else:
            other += 1


def _region_ends(
    gold: list[_Word], found: list[_Word], at: int, other: int, end: int
) -> tuple[int, int]:
    """Return the first words after the text up to ``end``, which grows to hold whole multiwords."""

    def is_inside(words: list[_Word], index: int) -> bool:
        return any(
            word.start < end if word.is_multiword else word.end <= end
            for word in words[index : index + 1]
        )

    while is_inside(gold, at) or is_inside(found, other):
        if other == len(found) or (at < len(gold) and gold[at].start <= found[other].start):
            word, at = gold[at], at + 1
        else:
            word, other = found[other], other + 1
        end = max(end, word.end) if word.is_multiword else end
    return at, other


def _common_forms(gold: list[_Word], found: list[_Word]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of indices of a longest common subsequence of the words' forms."""
    longest = [[0] * (len(found) + 1) for _ in range(len(gold) + 1)]  # From these indices on.
    for at in reversed(range(len(gold))):
        for other in reversed(range(len(found))):
            with_both = longest[at + 1][other + 1] + (gold[at].form == found[other].form)
            longest[at][other] = max(with_both, longest[at + 1][other], longest[at][other + 1])
    at = other = 0
    while at < len(gold) and other < len(found):
        if gold[at].form == found[other].form:
            yield at, other
            at, other = at + 1, other + 1
        elif longest[at][other] == longest[at + 1][other]:
            at += 1
        else:
            other += 1


def _universal(feats: str) -> str:
    items = (item for item in feats.split("|") if item.partition("=")[0] in _UNIVERSAL_FEATURES)
    return "|".join(sorted(items))


class _Tree(NamedTuple):
    """A `_Tree` holds each word's place in its tree. Words are named by their gold indices."""

    heads: list[int]
    relations: list[str]  # Without subtypes.
    function_words: list[list[Hashable]]  # Each word's dependents, such as prepositions.

    @classmethod
    def of(cls, corpus: Corpus, gold_indices: Array) -> _Tree:
        heads = to_running(read_heads(corpus)[0], corpus.offsets)[1:] - 1
        relations = [
            "root" if head == _ROOT else name.partition(":")[0]
            for head, name in zip(heads.tolist(), corpus["deprel"])
        ]
        function_words: list[list[Hashable]] = [[] for _ in relations]
        upos, feats = corpus["upos"], corpus["feats"]
        for at in np.flatnonzero(np.isin(relations, _FUNCTION_RELATIONS)).tolist():
            described = gold_indices[at], relations[at], upos[at], _universal(feats[at])
            function_words[heads[at]].append(described)
        return cls(np.append(gold_indices, _ROOT)[heads].tolist(), relations, function_words)


def conll_scores(gold: Corpus, found: Corpus, columns: Sequence[str]) -> dict[str, float]:
    """Return the measures that the predicted ``columns`` allow, as percentages by name.

    Besides the shared task's measures, ``feats`` compares all FEATS, and not only universal ones.

    >>> gold = Corpus.of([["a", "b"], ["c"]], upos=[["X", "Y"], ["Z"]])
    >>> conll_scores(gold, Corpus.of([["ab"], ["c"]], upos=[["X"], ["Z"]]), ["upos"])
    {'tokens': 40.0, 'sentences': 100.0, 'words': 40.0, 'upos': 40.0}
    """
    gold_cuts, found_cuts = _Cuts.of(gold), _Cuts.of(found)
    if gold_cuts.text != found_cuts.text:
        raise InputError("the text does not spell the corpus' tokens", gold.source)
    pairs = np.array([*_aligned(gold_cuts.words, found_cuts.words)], np.int64).reshape(-1, 2).T

    def agree(left: Any, right: Any) -> Array:
        both = zip(pairs[0].tolist(), pairs[1].tolist())
        return np.array([left[at] == right[other] for at, other in both], bool)

    is_right = {name: agree(gold[name], found[name]) for name in ("upos", "xpos")}
    for name, view in ("feats", in_order), ("ufeats", _universal):
        is_right[name] = agree(*(named(*one.coded("feats").spelled(view)) for one in (gold, found)))
    tags = [name for name in ("upos", "xpos", "feats") if name in columns and gold.has(name)]
    is_right["all_tags"] = np.logical_and.reduce(
        [is_right[name.replace("feats", "ufeats")] for name in tags]
    )
    is_right["lemma"] = agree(gold["lemma"], found["lemma"])
    is_right["lemma"] |= np.array(gold["lemma"], object)[pairs[0]] == MISSING
    shown = tags + ["ufeats"] * ("feats" in tags) + ["all_tags"] * (len(tags) > 1)
    shown += ["lemma"] * ("lemma" in columns and gold.has("lemma"))

    sizes = gold.token_count, found.token_count
    scores = {
        "tokens": _span_f1(gold_cuts.tokens, found_cuts.tokens),
        "sentences": _span_f1(gold_cuts.sentences, found_cuts.sentences),
        "words": _f1(pairs.shape[1], *sizes),
    }
    scores |= {name: _f1(is_right[name].sum(), *sizes) for name in shown}
    if "head" not in columns:
        return scores

    gold_indices = np.full(found.token_count, _UNALIGNED)
    gold_indices[pairs[1]] = pairs[0]
    trees = _Tree.of(gold, np.arange(gold.token_count)), _Tree.of(found, gold_indices)
    is_attached, is_named, has_its_function_words = map(agree, *trees)
    is_content = [np.isin(tree.relations, _CONTENT_RELATIONS) for tree in trees]
    is_labelled = is_attached & is_named
    scores |= {"uas": _f1(is_attached.sum(), *sizes), "las": _f1(is_labelled.sum(), *sizes)}
    for name, is_also_right in (
        ("clas", True),
        ("mlas", is_right["upos"] & is_right["ufeats"] & has_its_function_words),
        ("blex", is_right["lemma"]),
    ):
        right = (is_labelled & is_content[0][pairs[0]] & is_also_right).sum()
        scores[name] = _f1(right, *(mask.sum() for mask in is_content))
    return scores
