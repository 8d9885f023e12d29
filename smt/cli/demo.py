"""``leveret-smt demo`` trains and applies a reranker, with nothing to download."""

from __future__ import annotations

import argparse

from smt.cli import options

_TRAINING, _TEST, _SHOWN = 400, 200, 3
_YOUR_OWN = """
On your own lists:
  leveret-smt rerank train train.nbest -r train.ref -s train.src \\
      --dev dev.nbest --dev-ref dev.ref --dev-source dev.src -o reranker.model
  leveret-smt rerank apply reranker.model test.nbest -s test.src > test.out
  leveret-smt score test.out -r test.ref"""


def add_demo(parser: argparse.ArgumentParser) -> None:
    explanation = "also write the sample there, to try the other commands on"
    parser.add_argument("--write", metavar="NEW_FOLDER", help=explanation)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from pathlib import Path

    from smt.metrics.bleu import bleu, line_statistics
    from smt.nbest import read_nbest
    from smt.rerank.reranker import Reranker
    from smt.rerank.synthetic import sample, write_extras

    recipes = {"train": (_TRAINING, 1), "dev": (_TEST, 2), "test": (_TEST, 3)}  # Size and seed.
    samples = {name: sample(*recipe) for name, recipe in recipes.items()}
    if arguments.write:
        Path(arguments.write).mkdir(parents=True)
        for name, data in samples.items():
            data.write(Path(arguments.write), name)
            write_extras(Path(arguments.write), name, *recipes[name])
    train, dev, test = samples.values()
    print(
        "The sample is synthetic: a tiny grammar wrote it, and a mock decoder spoiled its Polish\n"
        f"endings. Gains on real lists are far smaller. Training on {_TRAINING} 10-best lists...",
        flush=True,
    )
    reranker = Reranker("ngram,source").fit(
        *train, dev=dev.lists, dev_references=dev.references, dev_source=dev.sources
    )
    before = [hypotheses[0].text for hypotheses in read_nbest(test.lists)]
    after = reranker.predict(test.lists, test.sources)
    print(f"\nOn {_TEST} other sentences:")
    for name, lines in (("before", before), ("after", after)):
        score = bleu(line_statistics(lines, [test.references]).sum(axis=0))
        print(f"  BLEU {name + ':':<7} {score:.2f}")
    changed = [at for at in range(_TEST) if before[at] != after[at]]
    print(f"\n{len(changed)} of them changed. The first {_SHOWN}:")
    columns = {
        "source": test.sources,
        "before": before,
        "after": after,
        "reference": test.references,
    }
    for at in changed[:_SHOWN]:
        options.print_lines(["", *(f"  {name:<10} {lines[at]}" for name, lines in columns.items())])
    print(_YOUR_OWN)
