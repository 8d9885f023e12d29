"""`SequenceLabeler` beside python-crfsuite, on the same dicts of features for CoNLL-2000.

    python -m bench.labeler TRAIN TEST [L1 L2]

The features are those of crfsuite's own chunking example. Making the dicts is not timed.
"""

from __future__ import annotations

import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import pycrfsuite

from learners import SequenceLabeler
from learners.structured.sequence.spans import span_scores
from smt.corpus import Corpus, read_corpus

_WINDOWS = {
    "form": [
        (start, size) for size in (1, 2) for start in range(-2, 3) if size == 1 or -2 < start < 1
    ],
    "xpos": [(start, size) for size in (1, 2, 3) for start in range(-2, 4 - size)],
}


def features_of(corpus: Corpus) -> list[list[dict[str, str]]]:
    sentences: list[list[dict[str, str]]] = [[{} for _ in words] for words in corpus.sentences()]
    for column, windows in _WINDOWS.items():
        for positions, values in zip(sentences, corpus.sentences(column)):
            padded = ["<s>"] * 2 + values + ["</s>"] * 2
            for start, size in windows:
                name = f"{column[0]}[{start}:{start + size}]"
                for at, position in enumerate(positions, start + 2):
                    position[name] = "|".join(padded[at : at + size])
    return sentences


def main(train_path: str, test_path: str, l1: str = "0.1", l2: str = "0.1") -> None:
    train, test = read_corpus(train_path), read_corpus(test_path)
    X, y, test_X = features_of(train), train.sentences("chunk"), features_of(test)

    def ours(path: str) -> list[list[str]]:
        SequenceLabeler(l1=float(l1), l2=float(l2)).fit(X, y).save(path)
        return SequenceLabeler.load(path).predict(test_X)

    def theirs(path: str) -> list[list[str]]:
        settings = {"c1": l1, "c2": l2, "max_iterations": 100, "feature.possible_transitions": True}
        trainer, tagger = pycrfsuite.Trainer(params=settings, verbose=False), pycrfsuite.Tagger()
        for positions, labels in zip(X, y):
            trainer.append(positions, labels)
        trainer.train(path)
        with tagger.open(path):
            return list(map(tagger.tag, test_X))

    with tempfile.TemporaryDirectory() as folder:
        for name, run in ("Leveret", ours), ("python-crfsuite", theirs):
            path, start = Path(folder, name), time.process_time()
            found = list(chain.from_iterable(run(str(path))))
            seconds, scores = (
                time.process_time() - start,
                span_scores(found, test["chunk"], test.offsets),
            )
            size = path.stat().st_size / 1e6
            print(f"{name}: F1 {scores.f1:.2%}, {seconds:.1f} CPU s, {size:.2f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
