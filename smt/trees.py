"""This module reads syntax trees from any parser, and gives their phrases, heads and chunks.

`Trees` holds phrase structure as flat arrays. It is built from dependency trees, whether from our
parser or in CoNLL-U, or from the Penn Treebank's brackets: ``(S (NP (PRP it)) (VP (VBZ is)))``.

Dependency heads have two numberings. CoNLL-U counts from 1 in each sentence. Kernels use *running*
heads, which count from 1 through all sentences, in an array whose entry 0 is a dummy. In both
numberings, the head of a root is 0.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array, jit, kernel
from features.spans import offsets_of, owners_at, owners_of
from smt.corpus import MISSING, Corpus, read_corpus
from smt.corpus.corpus import EMPTY_SENTENCE, UNKNOWN
from smt.corpus.formats import annotated_chunks, open_any, parse_conllu
from smt.languages import ALL_CLASSES
from smt.morphology import class_of
from smt.text.lines import LineBlock, lines_of
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary, composed, named

_ABSENT, _MALFORMED = -1, -2


def to_running(heads: Array, offsets: Array) -> Array:
    """Convert CoNLL-U's heads, which restart in each sentence, to count through all sentences.

    Tokens count from 1, and a root's head stays 0. The result starts with a dummy entry 0, so that
    a head can index it.
    """
    running = np.where(heads > 0, heads + offsets[owners_of(offsets)], 0)
    return np.append(0, running).astype(np.int32)


def to_conllu(running: Array, offsets: Array) -> Array:
    return np.where(running[1:] > 0, running[1:] - offsets[owners_of(offsets)], 0)


def read_heads(corpus: Corpus) -> tuple[Array, Array]:
    """Return each token's HEAD, and whether each sentence has a tree. Refuse cycles.

    A sentence without a tree has heads of 0.
    """
    column, owners, lengths = corpus["head"], owners_of(corpus.offsets), np.diff(corpus.offsets)
    numbers = {
        cell: int(cell) if cell.isdecimal() and len(cell) < 10 else _MALFORMED
        for cell in set(column)
    }
    numbers[MISSING] = _ABSENT
    heads = np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))
    is_parsed = np.bincount(owners[heads != _ABSENT], minlength=len(corpus)) > 0
    is_wrong = (heads < 0) | (heads > lengths[owners])
    for token in np.flatnonzero(is_wrong & is_parsed[owners])[:1]:
        head, last = column[token][:40], lengths[owners[token]]
        raise corpus.error(token, f"the head is '{head}', not a number from 0 to {last}")
    heads = heads.clip(0)
    ancestors = to_running(heads, corpus.offsets)
    for _ in range(int(lengths.max(initial=0)).bit_length()):
        ancestors = ancestors[ancestors]
    for token in np.flatnonzero(ancestors[1:])[:1]:
        raise corpus.error(token, "the heads above this word form a cycle")
    return heads, is_parsed


NO_PARENT = -1

#: The word classes that head each kind of phrase.
_HEADED_BY = {
    "NP": ALL_CLASSES.noun,
    "VP": ALL_CLASSES.verb,
    "ADJP": ALL_CLASSES.adjective,
    "ADVP": ALL_CLASSES.adverb,
    "PP": ALL_CLASSES.preposition,
    "QP": ALL_CLASSES.numeral,
}
_PHRASE_OF = {name: phrase for phrase, names in _HEADED_BY.items() for name in names}


class Trees(NamedTuple):
    """`Trees` holds the phrase-structure trees of many sentences, as flat arrays of nodes.

    The first nodes are the words of all the sentences, in order. The phrases' nodes follow.

    >>> heads, tags, offsets = np.array([2, 0]), np.array([0, 1]), np.array([0, 2])
    >>> trees = from_dependencies(heads, tags, ["DT", "NN"], offsets, np.array([True]))
    >>> trees.bracketed(["the", "sky"], offsets)
    ['(NP (DT the) (NN sky))']
    """

    names: list[str]
    labels: Array  # Per node, an index into `names`.
    parents: Array  # Per node.
    anchors: Array  # Per node, its head word.
    is_parsed: Array  # Per sentence. The words of an unparsed sentence have no parents.

    def families(self) -> tuple[Array, Array, Array]:
        """List the children of every phrase, as node indices.

        Return ``phrases``, ``children`` and ``offsets``. The children of ``phrases[n]``, from left
        to right, are ``children[offsets[n] : offsets[n + 1]]``.
        """
        nodes = np.flatnonzero(self.parents != NO_PARENT)
        children = nodes[np.argsort(self.parents[nodes] * len(self.parents) + self.anchors[nodes])]
        parents = self.parents[children]
        starts = np.flatnonzero(np.diff(parents, prepend=NO_PARENT))
        return parents[starts], children, np.append(starts, len(children))

    def chunks(self, word_count: int) -> tuple[list[str], Array]:
        """Return a list of chunk labels, and the index of each word's label in that list.

        A word's chunk is the lowest phrase above it. Its label is ``NP-c``, say, if the previous
        word is in the same noun phrase, and otherwise ``NP-b``.
        """
        phrases = self.parents[:word_count]
        continues = np.append(False, phrases[1:] == phrases[:-1])[:word_count]
        names = [*(f"{name}-{mark}" for name in self.names for mark in "bc"), "O"]
        labels = 2 * self.labels[phrases] + continues
        return names, np.where(phrases == NO_PARENT, len(names) - 1, labels)

    def bracketed(self, forms: list[str], offsets: Array) -> list[str]:
        """Return each sentence's tree in brackets, or an empty line if it has no parse."""
        phrases, children, spans = (part.tolist() for part in self.families())
        below = {phrase: children[at:end] for phrase, at, end in zip(phrases, spans, spans[1:])}
        labels = [f" ({_bracket_free(name)}" for name in self.names]
        tops = [phrase for phrase in phrases if self.parents[phrase] == NO_PARENT]
        lines: list[list[str]] = [[] for _ in self.is_parsed]
        for top, owner in zip(tops, owners_of(offsets)[self.anchors[tops]]):
            pending = [top]
            while pending:
                if (node := pending.pop()) == NO_PARENT:
                    lines[owner].append(")")
                elif node in below:
                    lines[owner].append(labels[self.labels[node]])
                    pending += [NO_PARENT, *reversed(below[node])]
                else:
                    word = _bracket_free(forms[node])
                    lines[owner].append(f"{labels[self.labels[node]]} {word})")
        return ["".join(line).lstrip() for line in lines]


class Annotation(NamedTuple):
    """An `Annotation` holds the words, tags, lemmas and trees that `read_trees` read."""

    tags: list[str]  # Per word.
    lemmas: list[str]  # Per word; "_" where there is none.
    trees: Trees
    forms: list[str]
    offsets: Array  # Each sentence's span of words.


def _bracket_free(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-").replace(" ", "_")


def from_dependencies(
    heads: Array, tags: Array, tag_names: list[str], offsets: Array, is_parsed: Array
) -> Trees:
    """Build phrase structure from dependency trees.

    A word and its dependents form a phrase that is named after the word's class, such as NP for a
    noun. A root forms a phrase even if it has no dependents. ``heads`` count from 1 in each
    sentence, with 0 for the root, as in CoNLL-U.
    """
    class_names = list(map(class_of, tag_names))
    count, owners = len(heads), owners_of(offsets)
    words, in_tree = np.arange(count), is_parsed[owners]
    is_dependent = in_tree & (heads > 0)
    governors = (offsets[owners] + heads - 1)[is_dependent]
    has_phrase = in_tree & (heads == 0)
    has_phrase[governors] = True
    above = np.full(count, NO_PARENT)
    above[is_dependent] = count + governors
    over_words = np.where(has_phrase, count + words, above)
    return Trees(
        [*class_names, *(_PHRASE_OF.get(name, f"{name}_P") for name in class_names)],
        np.concatenate([tags, tags + len(class_names)]),
        np.append(over_words, np.where(has_phrase, above, NO_PARENT)),
        np.concatenate([words, words]),
        is_parsed,
    )


_OPEN, _CLOSE, _TRACE, _ROOT = range(4)  # The ids of "(", ")", "-NONE-" and "ROOT".
_FUNCTION_TAG = re.compile(r"(?<=\w)[-=].*")
#: The starts of the labels that may head each phrase, best first. A noun phrase is headed by the
#: last such child, and any other phrase by the first.
_HEADS = {
    "NP": ("NN", "PRP", "NP", "CD", "JJ"),
    "VP": ("VB", "MD", "VP", "TO"),
    "PP": ("IN", "TO", "PP"),
    "ADJP": ("JJ", "VBN", "VBG", "ADJP"),
    "ADVP": ("RB", "ADVP"),
    "SBAR": ("IN", "WH", "S"),
}
_HEADS_OF_CLAUSES = ("VB", "MD", "VP", "S")


class _Nodes(NamedTuple):
    """`_Nodes` holds words and phrases in order of closing bracket, so children precede parents."""

    labels: Array
    words: Array  # -1 for a phrase.
    parents: Array
    offsets: Array  # Each tree's span of nodes.


@jit
def _is_leaf(items: Array, at: int, end: int) -> bool:
    return at + 3 < end and min(items[at + 1], items[at + 2]) > _CLOSE and items[at + 3] == _CLOSE


@kernel
def _build(trees: Sentences, nodes: _Nodes, opened: Array, orphans: Array) -> int:
    """Parse bracketed trees into ``nodes``. Return the index of the first malformed tree, or -1."""
    items, count = trees.words, 0
    for tree in range(len(trees.offsets) - 1):
        at, end, depth, waiting = trees.offsets[tree], trees.offsets[tree + 1], 0, 0
        while at < end:
            label, word = -1, -1
            if items[at] == _OPEN and _is_leaf(items, at, end):
                if items[at + 1] != _TRACE:
                    label, word = items[at + 1], items[at + 2]
                at += 4
            elif items[at] == _OPEN:
                is_named = at + 1 < end and items[at + 1] > _CLOSE
                opened[depth, 0], opened[depth, 1] = items[at + 1] if is_named else _ROOT, waiting
                depth, at = depth + 1, at + 1 + is_named
            elif items[at] == _CLOSE and depth:
                depth, at = depth - 1, at + 1
                while waiting > opened[depth, 1]:
                    label, waiting = opened[depth, 0], waiting - 1
                    nodes.parents[orphans[waiting]] = count
            else:
                return tree
            if label >= 0:
                nodes.labels[count], nodes.words[count] = label, word
                nodes.parents[count], orphans[waiting] = NO_PARENT, count
                count, waiting = count + 1, waiting + 1
        if depth or waiting > 1:
            return tree
        nodes.offsets[tree + 1] = count
    return -1


@kernel
def _find_anchors(
    labels: Array, parents: Array, rules: Array, ranks: Array, anchors: Array, best: Array
) -> None:
    for node in range(len(parents)):
        parent = parents[node]
        if parent != NO_PARENT:
            rule = rules[labels[parent]]
            rank = ranks[rule, labels[node]]
            if rank < best[parent] or (rank == best[parent] and rule == 0):
                best[parent], anchors[parent] = rank, anchors[node]


def _rank(label: str, starts: tuple[str, ...]) -> int:
    return next((at for at, start in enumerate(starts) if label.startswith(start)), len(starts))


def parse_brackets(records: list[str], fail: Callable[[int, str], InputError]) -> Annotation:
    """Parse strings that each hold one bracketed tree, such as ``(NP (DT the) (NN sky))``.

    ``(())``, ``null`` or a blank string is a failed parse, and gives a sentence without words.
    ``fail(index, cause)`` makes the error to raise for a malformed tree.
    """
    vocabulary = Vocabulary(clean=str)
    vocabulary.add(["(", ")", "-NONE-", "ROOT"])
    texts = ("" if record.strip() == "null" else record for record in records)
    spaced = [text.replace("\n", " ").replace("(", " ( ").replace(")", " ) ") for text in texts]
    items = Sentences.of(spaced, vocabulary)
    room = np.count_nonzero(items.words == _OPEN)
    labels, words, parents, orphans = np.empty((4, room), np.int64)
    offsets = np.zeros(len(records) + 1, np.int64)
    nodes = _Nodes(labels, words, parents, offsets)
    if (bad := _build(items, nodes, np.empty((room, 2), np.int64), orphans)) >= 0:
        raise fail(bad, "this is not one whole bracketed tree, such as (S (NP (PRP it)) ...)")
    labels, words, parents = (column[: offsets[-1]] for column in nodes[:3])

    is_word = words >= 0
    distinct, labels = np.unique(2 * labels + is_word, return_inverse=True)
    names = [composed(vocabulary.words[key // 2]) for key in distinct.tolist()]
    names = [name if key % 2 else _FUNCTION_TAG.sub("", name) for name, key in zip(names, distinct)]
    rules = [list(_HEADS).index(name) if name in _HEADS else len(_HEADS) for name in names]
    preferences = (*_HEADS.values(), _HEADS_OF_CLAUSES)
    ranks = np.array([[_rank(name, starts) for name in names] for starts in preferences], np.int64)
    words_before = offsets_of(is_word)
    anchors, best = words_before[:-1].copy(), np.full(len(labels), 99)
    _find_anchors(labels, parents, np.array(rules, np.int64), ranks, anchors, best)

    order = np.argsort(~is_word, kind="stable")
    places = np.full(len(order) + 1, NO_PARENT)  # The last is where NO_PARENT points.
    places[order] = np.arange(len(order))
    forms = named(vocabulary.words, words[is_word])
    offsets = words_before[offsets]
    trees = Trees(
        names, labels[order], places[parents[order]], anchors[order], np.diff(offsets) > 0
    )
    return Annotation(named(names, labels[is_word]), [MISSING] * len(forms), trees, forms, offsets)


def read_trees(path: FilePath) -> Annotation:
    """Read all the trees at ``path``, which are bracketed or in CoNLL-U.

    In a file with one bracketed tree on each line, a blank line stands for a sentence that the
    parser failed on, unless every second line is blank.

    >>> from pathlib import Path
    >>> _ = Path("trees.txt").write_text("(NP (DT the) (NN sky))")
    >>> read_trees("trees.txt").tags
    ['DT', 'NN']
    """
    opened = open_any(path)
    if opened.format == "conllu":
        return _of_corpus(read_corpus(Corpus.joined(list(annotated_chunks(opened)))))
    return parse_trees(*_records(lines_of(opened.blocks)), path, is_conllu=False)


def _records(lines: Iterable[str]) -> tuple[list[str], list[int]]:
    """Group lines into one string for each tree, by joining them until their brackets balance.

    Return these strings, and the line number at which each starts.
    """
    records: list[list[str]] = []
    starts, depth = [], 0
    for number, line in enumerate(lines, 1):
        if depth <= 0:
            records.append([])
            starts.append(number)
        records[-1].append(line)
        depth = max(depth, 0) + line.count("(") - line.count(")")
    texts = [" ".join(record).strip() for record in records]
    while texts and not texts[-1]:
        texts.pop()
    is_spaced = len(texts) > 3 and not any(texts[1::2])
    if is_spaced or any(len(record) > 1 for record in records):  # Blank lines only separate.
        return list(filter(None, texts)), [start for start, text in zip(starts, texts) if text]
    return texts, starts


def parse_trees(
    records: list[str],
    lines: list[int],
    path: FilePath,
    is_conllu: bool,
    lengths: Array | None = None,
    with_feats: bool = False,
) -> Annotation:
    """Parse ``records``, which are strings that each hold one tree, bracketed or in CoNLL-U.

    ``lines`` has the line number at which each record starts in the file, for error messages.

    ``lengths``, if given, has each sentence's number of words. A tree of another length is then
    refused, and a sentence without a tree is filled with words tagged ``<UNK>``. If ``with_feats``
    is set, a tag from CoNLL-U is followed by UPOS and FEATS, with tabs between.
    """

    def fail(record: int, cause: str) -> InputError:
        return InputError(cause, path, lines[record])

    if is_conllu:
        annotation = _of_conllu(records, lines, path, with_feats)
    else:
        annotation = parse_brackets(records, fail)
    if lengths is None:
        return annotation
    sizes = np.diff(annotation.offsets)
    for record in np.flatnonzero((sizes != lengths) & (sizes > 0))[:1]:
        cause = f"the tree has {sizes[record]} words, and its hypothesis {lengths[record]}"
        raise fail(record, cause)
    return annotation if (sizes == lengths).all() else _padded(annotation, offsets_of(lengths))


def _of_conllu(
    records: list[str], lines: list[int], path: FilePath, with_feats: bool
) -> Annotation:
    # The comment makes a record without words count as a sentence.
    texts = [f"{record.strip()}\n{EMPTY_SENTENCE}\n" for record in records]
    block = LineBlock(list(map(str.strip, "\n".join(texts).split("\n"))), 0, path)
    try:
        return _of_corpus(parse_conllu(block), with_feats)
    except InputError as error:
        starts = offsets_of(np.array([text.count("\n") + 1 for text in texts]))
        record = owners_at(starts, error.line or 0)
        line = lines[record] + int(error.line - starts[record])
        raise InputError(error.cause, path, line) from None


def _of_corpus(original: Corpus, with_feats: bool = False) -> Annotation:
    corpus = original.composed()
    tags, (names, ids) = corpus[corpus.tag_column], corpus.coded(corpus.tag_column)
    heads, is_parsed = read_heads(corpus)
    trees = from_dependencies(heads, ids, list(names), corpus.offsets, is_parsed)
    if with_feats:
        tags = list(map("\t".join, zip(tags, corpus["upos"], corpus["feats"])))
    return Annotation(tags, corpus["lemma"], trees, original["form"], corpus.offsets)


def _padded(annotation: Annotation, offsets: Array) -> Annotation:
    """Return the annotation with placeholder words, tagged ``<UNK>``, in its empty sentences.

    ``offsets`` gives the lengths that the sentences should have.
    """
    names, labels, parents, anchors, is_parsed = annotation.trees
    words = np.flatnonzero((np.diff(annotation.offsets) > 0)[owners_of(offsets)])
    places = np.append(words, offsets[-1] + np.arange(len(labels) - len(words)))
    size = offsets[-1] + len(labels) - len(words)

    def spread(values: Array | list[str], filler: object, count: int) -> Array:
        spread = np.full(count, filler, object if isinstance(values, list) else np.int64)
        spread[places[: len(values)]] = np.array(values, spread.dtype)
        return spread

    trees = Trees(
        [*names, UNKNOWN],
        spread(labels, len(names), size),
        spread(np.append(places, NO_PARENT)[parents], NO_PARENT, size),
        spread(places[anchors], np.arange(size), size),
        is_parsed,
    )
    columns = (annotation.tags, UNKNOWN), (annotation.lemmas, MISSING), (annotation.forms, MISSING)
    tags, lemmas, forms = (spread(*column, offsets[-1]).tolist() for column in columns)
    return Annotation(tags, lemmas, trees, forms, offsets)
