"""This package reads and writes annotated corpora."""

from smt.corpus.corpus import MISSING, Corpus
from smt.corpus.formats import CorpusInput, corpus_chunks, read_corpus

__all__ = ["MISSING", "Corpus", "CorpusInput", "corpus_chunks", "read_corpus"]
