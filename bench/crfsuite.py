"""python-crfsuite on the contexts of one of our taggers, as a peer in speed and accuracy.

    python -m bench.crfsuite train|apply|eval tags|chunks TAGGER MODEL FILE

Our kernels find its features, so its time is not that of feature functions in Python. It has no
features of single candidates, so it lacks our one such feature, the word's count with each tag.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import pycrfsuite

from features.kernels import Array
from smt.corpus import Corpus, read_corpus
from smt.corpus.annotation import words_of
from smt.segmentation.inputs import token_chunks
from smt.tagging import BoundTagger, Tagger
from smt.tagging.chunker import chunk_contexts, chunk_scores, with_ends, without_end
from smt.tagging.lattices import FACTS, OUTSIDE, STEPS
from smt.tagging.tagger import accuracy
from smt.templates import TemplateSet, follow_links, hash_tables
from smt.text.vocabulary import Vocabulary

#: For L-BFGS, which is its default.
_SETTINGS = {"c2": 0.1, "max_iterations": 100, "feature.possible_transitions": True}


def _contexts(task: str, tagger: Tagger, bound: BoundTagger, corpus: Corpus) -> Array:
    if task == "chunks":
        assert tagger.chunker_
        return np.vstack(
            [contexts for _, _, contexts in chunk_contexts(tagger.chunker_.contexts, corpus)]
        )
    words, sentences = bound.look_up(words_of(corpus, bound.vocabulary))
    plan = TemplateSet(tagger.model.features[0].contexts).plan(FACTS, list(map(str, STEPS)))
    return hash_tables(plan, words.facts, follow_links(*sentences, OUTSIDE, STEPS))


def main(action: str, task: str, tagger_path: str, model: str, path: str) -> None:
    tagger = Tagger.load(tagger_path)
    bound = tagger.bind(Vocabulary())

    def sentences(corpus: Corpus) -> Iterator[list[list[str]]]:
        contexts = _contexts(task, tagger, bound, corpus)
        for start, end in pairwise(corpus.offsets.tolist()):
            yield [row.tobytes().hex(" ", 4).split() for row in contexts[start:end]]

    if action == "train":
        corpus, trainer = read_corpus(path), pycrfsuite.Trainer(params=_SETTINGS, verbose=False)
        gold = corpus.replace(xpos=with_ends(corpus)) if task == "chunks" else corpus
        for features, labels in zip(sentences(corpus), gold.sentences("xpos")):
            trainer.append(features, labels)
        trainer.train(model)
        return
    peer = pycrfsuite.Tagger()
    peer.open(model)

    def labelled(corpus: Corpus) -> list[str]:
        return list(chain.from_iterable(map(peer.tag, sentences(corpus))))

    if action == "apply":
        for corpus, _ in token_chunks(path, Vocabulary()):
            sys.stdout.write(corpus.replace(xpos=labelled(corpus)).conllu())
    elif task == "chunks":
        corpus = read_corpus(path)
        found = list(map(without_end, labelled(corpus)))
        print(f"chunk f1 {chunk_scores(found, corpus['chunk'], corpus.offsets)['chunk_f1']:.2f}")
    else:
        corpus = read_corpus(path)
        print(f"tag {accuracy(labelled(corpus), corpus['xpos']):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
