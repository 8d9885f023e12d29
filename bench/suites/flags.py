"""Each flag that the main workloads lack, timed beside VW on a smaller file."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from bench.suites.linear import LOGISTIC, beside_vw, different_loss
from bench.synthetic import generate
from bench.timing import LEVERET, VW, Setting, Workload, run_once

#: For each shape and its megabytes at scale 1, the flags.
#: OUT is a file to write, and WORDS a dictionary.
FLAGS = {
    ("two_fields", 190): [
        *("--ngram 3 --skips 1", "--affix +3d,-2d", "--spelling d", "--ignore q", "--keep q"),
        *("-q qq --ignore_linear q", "-q qq --permutations", "--cubic qqq", "--hash all"),
        *("--hash_seed 7", "--noconstant", "--adaptive -l 0.1", "--normalized -l 0.1"),
        *("--invariant -l 0.1", "--power_t 0.3", "--initial_t 9 --initial_weight 0.01"),
        *("--loss_function hinge --binary", "--loss_function quantile", "-P 1000"),
        *("--loss_function classic -l 0.01", f"{LOGISTIC} --link glf1 -p OUT", "-r OUT"),
        *("--passes 3 --early_terminate 9 -k --cache_file OUT.cache", "--readable_model OUT"),
        *("--redefine q:=d", "--sort_features", "--feature_limit 10", "--dictionary d:WORDS"),
        "--examples 100000000",
    ],
    ("short_lines", 95): ["-q ::"],
    ("topics10", 95): [
        f"--oaa 10 {output} -p OUT" for output in (f"{LOGISTIC} --probabilities", "--scores")
    ],
    ("candidates", 95): [f"--csoaa_ldf mc {output} -p OUT" for output in ("", "--csoaa_rank")],
    ("two_fields", 10): ["--invert_hash OUT", "--audit"],
}


def workloads(setting: Setting) -> Iterator[Workload]:
    output = shlex.quote(str(setting.folder / "flag-output"))
    for (shape, megabytes), choices in FLAGS.items():
        for flags in filter(setting.wants, choices):
            data = generate(setting.folder, shape, megabytes * setting.scale)
            words = _dictionary(data) if "WORDS" in flags else ""
            given = flags.replace("OUT", output).replace("d:WORDS", words)
            yield beside_vw(" ".join(flags.split()), data, given)
    if setting.wants(name := "--cache_file alone, on VW's cache"):
        data = generate(setting.folder, "two_fields", 190 * setting.scale)
        cache = ["--cache_file", str(setting.folder / "flag-cache")]
        run_once([*VW, "-d", data, "-k", *cache, "--noop"])
        cache += ["--no_stdin", "--passes", "1"]  # VW's module reads only if it has passes to make.
        yield Workload(name, [*LEVERET, *cache], [*VW, *cache], disagreement=different_loss)


def _dictionary(data: Path) -> str:
    """Puts each of the first words into two clusters. Returns the flag's argument."""
    with data.open() as file:
        words = sorted(set(file.read(1 << 20).split()))
    lines = (f"{word} coarse{at % 50} fine{at % 1000}\n" for at, word in enumerate(words))
    data.with_name("words").write_text("".join(lines))
    return f"d:words --dictionary_path {shlex.quote(str(data.parent))}"
