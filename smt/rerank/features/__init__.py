"""This package holds the feature sets. This module lists them by name, with what each needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from smt.rerank.features import counted, decoder, syntax, words
from smt.rerank.features.decoder import DENSE
from smt.rerank.features.parts import Dense, Events, View

SOURCE, READINGS, TAGS, TREES = "source", "readings", "tags", "trees"
MONO, REFERENCES, SCORES, SYSTEMS = "mono", "references", "scores", "systems"


class FeatureSet(NamedTuple):
    """A `FeatureSet` pairs a function that extracts features with the inputs that it needs.

    Models store a set by its name. To change a set's features, add a set under a new name.
    """

    extract: Callable[[View], Iterable[Events | Dense]]
    needs: tuple[str, ...] = ()
    is_dense: bool = False


#: ``dense`` is not here: it differs between decoders, so each extractor makes its own.
FEATURE_SETS = {
    "ngram": FeatureSet(words.ngram),
    "pos": FeatureSet(syntax.pos, (TAGS,)),
    "seq-b": FeatureSet(syntax.seq_b, (TREES,)),
    "seq-c": FeatureSet(syntax.seq_c, (TAGS, TREES)),
    "cfg": FeatureSet(syntax.cfg, (TREES,)),
    "head": FeatureSet(syntax.head, (TAGS, TREES)),
    "vn": FeatureSet(syntax.vn, (TAGS,)),
    "dn": FeatureSet(syntax.dn, (TAGS,)),
    "allnum": FeatureSet(syntax.allnum, (TAGS,)),
    "noall": FeatureSet(syntax.noall, (TAGS,)),
    "verbagr": FeatureSet(syntax.verbagr, (TAGS,)),
    "morph": FeatureSet(syntax.morph, (READINGS,)),
    "source": FeatureSet(words.source, (SOURCE,)),
    "consensus": FeatureSet(words.consensus, is_dense=True),
    "context": FeatureSet(words.context, (SOURCE,)),
    "lexicon": FeatureSet(counted.lexicon, (REFERENCES, SOURCE), is_dense=True),
    "references": FeatureSet(counted.references, (REFERENCES,), is_dense=True),
    "lm": FeatureSet(counted.lm, (MONO,), is_dense=True),
    "systems": FeatureSet(words.systems, (SYSTEMS,), is_dense=True),
    "scores": FeatureSet(decoder.outside, (SCORES,), is_dense=True),
}
NAMES = (DENSE, *FEATURE_SETS)


def needs_of(names: Iterable[str]) -> set[str]:
    return {need for name in names if name in FEATURE_SETS for need in FEATURE_SETS[name].needs}


def is_dense(name: str) -> bool:
    return name == DENSE or (name in FEATURE_SETS and FEATURE_SETS[name].is_dense)
