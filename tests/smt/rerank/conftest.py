import pytest

import smt
from smt.corpus import Corpus
from smt.rerank.synthetic import sample


@pytest.fixture(scope="session")
def train():
    return sample(300, seed=1)


@pytest.fixture(scope="session")
def dev():
    return sample(100, seed=2)


@pytest.fixture(scope="session")
def toy_parser(train):
    """Tags are endings, and each word hangs on the next."""
    forms = [line.split() for line in train.references[:100]]
    return smt.Parser(epochs=2).fit(
        Corpus.of(
            forms,
            lemma=[[word[:3] for word in words] for words in forms],
            xpos=[[f"end:{word[-1]}" for word in words] for words in forms],
            head=[[*range(2, len(words) + 1), 0] for words in forms],
            deprel=[["dep"] * (len(words) - 1) + ["root"] for words in forms],
        )
    )
