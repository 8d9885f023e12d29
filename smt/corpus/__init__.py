"""Annotated corpora and plain text: reading, tokenizing and writing."""

from smt.corpus.corpus import MISSING, Corpus
from smt.corpus.reading import CorpusInput, corpus_chunks, read_corpus
from smt.corpus.text import looks_raw, split_word, token_spans

__all__ = [
    "MISSING",
    "Corpus",
    "CorpusInput",
    "corpus_chunks",
    "looks_raw",
    "read_corpus",
    "split_word",
    "token_spans",
]
