"""``leveret-smt inflect`` chooses word forms from lemmas, word classes and known categories."""

from __future__ import annotations

import argparse
import functools
import json
import sys
from typing import TYPE_CHECKING

from features.errors import InputError
from smt.cli import options
from smt.cli.options import add_action
from smt.languages import INFLECTED

if TYPE_CHECKING:
    from smt.inflection.ablation import Translations

_CORPUS = "forms, lemmas and tags, as CoNLL-U, three columns or JSON; - is standard input"
_GIVEN = (
    "the categories to read from XPOS and FEATS: all, none, or a list such as "
    "noun:number,verb:number+person+gender (default: %(default)s)"
)


def add_inflect(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    add = add_action(
        actions, "phrase", "inflect phrases or names, with no model", _phrase
    ).add_argument
    explanation = "in the nominative; with none, or with -, standard input has one on each line"
    add("phrases", metavar="PHRASE", nargs="*", help=explanation)
    add("--case", help="nom, gen, dat, acc, inst, loc or voc (default: nom)")
    add("--number", help="sg or pl (default: the phrase's own)")
    add("--count", type=_count, metavar="N", help="give the form that follows this number")
    add("--strict", action="store_true", help="stop at a word that is unknown or ambiguous")

    train = add_action(actions, "train", "learn to inflect from a corpus or text", _train)
    add = train.add_argument
    add("corpus", metavar="CORPUS", help=f"{_CORPUS}; with --tagger, text")
    add("--tagger", metavar="MODEL", help="a tagger with a dictionary, to learn from text")
    add("--text", metavar="FILE", help="text to learn from as well, and then CORPUS is annotated")
    learners, explanation = ("ensemble", "crf", "perceptron", "ldf"), "(default: %(default)s)"
    add("--learner", type=str.lower, choices=learners, default=learners[0], help=explanation)
    options.add_epochs(train)
    options.add_output(train)

    apply = add_action(actions, "apply", "fill in FORM and XPOS of CoNLL-U", _apply)
    apply.add_argument("model", metavar="MODEL")
    apply.add_argument(
        "file",
        metavar="FILE",
        help="lines of a lemma and a tag; or CoNLL-U with LEMMA, and XPOS or FEATS",
    )
    apply.add_argument("--strict", action="store_true", help="stop at a category that is not met")

    evaluate = add_action(actions, "eval", "print accuracy, and errors by kind", _evaluate)
    evaluate.add_argument("model", metavar="MODEL")
    evaluate.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    evaluate.add_argument("--json", action="store_true")

    ldf = add_action(actions, "ldf", "write a corpus as text for --csoaa_ldf", _write_ldf)
    ldf.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    explanation = "ours, or only the lemma and the class, laid out as in the thesis"
    ldf.add_argument("--layout", choices=("leveret", "thesis"), default="leveret", help=explanation)

    summary = "repeat the experiment of Szklarska's thesis, beside our learners"
    ablate = add_action(actions, "ablate", summary, _ablate)
    ablate.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    ablate.add_argument("--test", metavar="CORPUS", help="what is scored (default: dev)")
    options.add_report(ablate)
    add = ablate.add_argument_group("BLEU on translations, not on the test corpus").add_argument
    add("--translations", metavar="FILE", help="tokenized text or n-best lists")
    add("-r", "--ref", action="append", help="their references")
    add("--tagger", metavar="MODEL", help="a tagger with a dictionary")
    add("--postedit", metavar="MODEL", help="add a row for this post-editor")
    add("-s", "--source", metavar="SRC", help="for a post-editor that uses it")
    for action, default in ((apply, "all"), (evaluate, "none"), (ablate, "none")):
        action.add_argument("--given", default=default, metavar="LIST", help=_GIVEN)
    for action in (train, ldf, ablate):
        action.add_argument("--lang", help=f"(default: the tagger's, or {INFLECTED[0].code})")
    for action in (train, ablate):
        action.add_argument("--dev", metavar="CORPUS", help="(default: a part of CORPUS)")
        options.add_seed(action)


def _count(text: str) -> float:
    try:
        return int(text) if text.strip().isdecimal() else float(text.replace(",", "."))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number") from None


def _report(arguments: argparse.Namespace, error: InputError) -> None:
    if arguments.strict:
        raise error
    options.note(f"warning: {error}")


def _phrase(arguments: argparse.Namespace) -> None:
    from smt.inflection.phrases import inflect, request_for
    from smt.text.lines import read_lines

    wanted = arguments.case, arguments.number, arguments.count
    request_for(*wanted)
    is_piped = arguments.phrases in ([], ["-"])
    for number, phrase in enumerate(read_lines("-") if is_piped else arguments.phrases, 1):
        place, doubts = ("-", number) if is_piped else (), list[InputError]()
        try:
            inflected = inflect(phrase, *wanted, report=doubts.append)
        except InputError as error:
            raise InputError(error.cause, *place) from None
        for doubt in doubts:
            _report(arguments, InputError(doubt.cause, *place))
        options.print_lines([inflected])


def _train(arguments: argparse.Namespace) -> None:
    from smt.corpus import Corpus, read_corpus
    from smt.inflection import Inflector
    from smt.inflection.tagged_text import inflecting_tagger, tagged_text

    if arguments.text and not arguments.tagger:
        raise InputError("--text needs a tagger: give --tagger")
    parts = [] if arguments.tagger and not arguments.text else [read_corpus(arguments.corpus)]
    lang = arguments.lang
    if arguments.tagger:
        tagger = inflecting_tagger(arguments.tagger, lang)
        lang = tagger.lang
        parts.append(tagged_text(arguments.text or arguments.corpus, tagger))
    inflector = Inflector(**options.settings_of(arguments, "learner", "epochs", "seed"), lang=lang)
    inflector.fit(Corpus.joined(parts), arguments.dev).save(arguments.output)


def _apply(arguments: argparse.Namespace) -> None:
    from smt.corpus import corpus_chunks
    from smt.inflection import Inflector

    report = functools.partial(_report, arguments)
    inflector = Inflector.load(arguments.model)
    for corpus in corpus_chunks(arguments.file):
        sys.stdout.write(inflector.annotate(corpus, arguments.given, report).conllu())


def _evaluate(arguments: argparse.Namespace) -> None:
    from smt.inflection import Inflector

    scores = Inflector.load(arguments.model).evaluate(arguments.corpus, arguments.given)
    percentages = {"accuracy": scores.accuracy, "ambiguous_accuracy": scores.ambiguous_accuracy}
    print(json.dumps(percentages | scores._asdict()) if arguments.json else scores)


def _write_ldf(arguments: argparse.Namespace) -> None:
    from smt.inflection import Inflector

    inflector = Inflector(lang=arguments.lang)
    sys.stdout.writelines(inflector.ldf_text(arguments.corpus, arguments.layout == "thesis"))


def _ablate(arguments: argparse.Namespace) -> None:
    from smt.corpus import read_corpus
    from smt.inflection.ablation import ablate

    translations, corpus = _translations(arguments), read_corpus(arguments.corpus)
    corpus, dev = (corpus, read_corpus(arguments.dev)) if arguments.dev else corpus.set_aside()
    test = read_corpus(arguments.test) if arguments.test else dev
    if test is None:
        raise InputError("too few sentences to set some aside: give --test", arguments.corpus)
    seed, lang = arguments.seed, translations.tagger.lang if translations else arguments.lang
    report = ablate(corpus, dev, test, translations, seed, options.note, arguments.given, lang)
    options.show_report(report, arguments.report)


def _translations(arguments: argparse.Namespace) -> Translations | None:
    from smt.data.translations import first_entries, open_translations
    from smt.inflection.ablation import Translations
    from smt.inflection.tagged_text import inflecting_tagger
    from smt.nbest import Nbest
    from smt.postedit import PostEditor
    from smt.text.sentences import read_text

    needed = (arguments.translations, arguments.ref, arguments.tagger)
    if not any((*needed, arguments.postedit, arguments.source)):
        return None
    if not all(needed):
        raise InputError("BLEU on translations needs all of --translations, -r and --tagger")
    opened = open_translations(arguments.translations)
    translations = opened if isinstance(opened, Nbest) else list(opened)
    source = arguments.source and read_text(arguments.source)
    lines = first_entries(translations, source) if isinstance(translations, Nbest) else translations
    expectation = f"{arguments.translations} has {len(lines)} sentences"
    references = [read_text(path).fitted(len(lines), expectation).lines for path in arguments.ref]
    edited = None
    if arguments.postedit:
        edited = PostEditor.load(arguments.postedit).predict(translations, source)
    return Translations(
        lines, references, inflecting_tagger(arguments.tagger, arguments.lang), edited
    )
