"""Which of sacrebleu's tokenizers suits a text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

from features.errors import InputError
from smt.text.punctuation import looks_raw
from smt.text.vocabulary import canonical, composed

#: sacrebleu's tokenizers for the languages that 13a does not suit.
OWN_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_SAMPLE_LINES = 300
_KANA = re.compile("[\u3041-\u30fa]")
_HAN_OR_KANA = re.compile("[\u3041-\u30ff\u3400-\u9fff]+")


def default_tokenizer(texts: Sequence[Sequence[str]], lang: str | None) -> str:
    """sacrebleu's for the language if any of the texts is raw, and otherwise "none".

    >>> default_tokenizer([["It is."]], None), default_tokenizer([["我有一只猫"]], None)
    ('13a', 'zh')
    """
    samples = [lines[:: max(1, len(lines) // _SAMPLE_LINES)] for lines in texts]
    for sample in map("\n".join, samples):
        runs = _HAN_OR_KANA.findall(sample)
        letters = sum(map(len, runs))
        if lang is None and 3 * letters > len(sample):
            lang = "ja" if 10 * len(_KANA.findall(sample)) > letters else "zh"
        # Words of Chinese and Japanese have under two letters on average.
        if lang in ("zh", "ja") and letters > 3 * len(runs):
            return OWN_TOKENIZERS[lang]
    return OWN_TOKENIZERS.get(lang or "", "13a") if any(map(looks_raw, samples)) else "none"


def is_raw(lines: Sequence[str]) -> bool:
    """Whether punctuation clings to words, or Chinese or Japanese has no spaces."""
    return default_tokenizer([lines], None) != "none"


def cleaner_for(tokenizer: str) -> Callable[[str], str]:
    """Only Moses' tokenized text is escaped. Raw text reaches the tokenizer as in sacrebleu."""
    return canonical if tokenizer == "none" else composed


@functools.cache
def tokenizer_named(name: str) -> Callable[[str], str]:
    """It gives a line as sacrebleu's BLEU sees it, with words one space apart.

    >>> tokenizer_named("13a")("It is, 1.5.")
    'It is , 1.5 .'
    """
    if name == "none":
        return lambda line: " ".join(line.split())
    from sacrebleu import BLEU

    if name not in ("13a", "intl", "char", *OWN_TOKENIZERS.values()):
        raise InputError(f"there is no tokenizer '{name}'")
    try:
        tokenize = BLEU(tokenize=name).tokenizer
    except RuntimeError:  # Its way of saying that MeCab is missing.
        cause = f"the tokenizer {name} needs: pip install 'sacrebleu[{name[:2]}]'"
        raise InputError(f"{cause}. Or choose another, such as --tokenize char") from None
    return lambda line: " ".join(tokenize(line.rstrip()).split())
