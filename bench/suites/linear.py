"""The ``leveret`` command beside VW. At scale 1, VW needs about 10 seconds for a workload."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from bench.synthetic import generate, repeated
from bench.timing import LEVERET, VW, Run, Setting, Workload, reported, run_once
from features.files import open_input

LOGISTIC = "--loss_function logistic"
#: Name, shape, megabytes at scale 1, and flags.
GENERATED = [
    ("binary logistic", "text", 3000, LOGISTIC),
    ("long lines", "long_lines", 3000, LOGISTIC),
    ("short lines, -q", "short_lines", 950, f"{LOGISTIC} -q ui"),
    ("dense numbers", "dense", 3600, ""),
    ("n-grams", "text", 3000, f"{LOGISTIC} --ngram 2 -b 22"),
    ("interactions, -b 18", "two_fields", 1000, f"{LOGISTIC} -q qd"),
    ("interactions, -b 22", "two_fields", 600, f"{LOGISTIC} -q qd -b 22"),
    ("interactions, -b 26", "two_fields", 450, f"{LOGISTIC} -q qd -b 26"),
    ("--oaa 10", "topics10", 600, f"{LOGISTIC} --oaa 10 -b 22"),
    ("--oaa 20", "topics20", 800, "--oaa 20 -b 22"),
    ("--oaa 1000", "topics1000", 30, "--oaa 1000 -b 24"),
    ("--csoaa 10", "costs", 1200, "--csoaa 10 -b 22"),
    ("LDF", "candidates", 250, "--csoaa_ldf mc -q st -b 22"),
    ("FTRL", "text", 3000, f"{LOGISTIC} --ftrl --l1 1"),
    ("L1 and L2", "text", 3000, f"{LOGISTIC} --l1 1e-8 --l2 1e-8"),
    ("plain SGD", "text", 3000, f"{LOGISTIC} --sgd -l 0.1"),
]
#: The real files: how often each is repeated at scale 1, and its flags. Small is once.
REAL = {
    "imdb": (100, LOGISTIC),
    "news20": (70, "--oaa 20 -b 22"),
    "obd_ctr": (190, f"{LOGISTIC} -q ui -q ic -b 22"),
    "fashion14": (25, f"{LOGISTIC} --oaa 10"),
    "inflect": (3, "--csoaa_ldf mc -q st -b 24"),
}


def different_loss(ours: Run, theirs: Run) -> str | None:
    """Rounding lets long runs drift a little, as it does VW's own after a nudge."""
    our_loss, their_loss = (reported(run, "average loss") for run in (ours, theirs))
    is_equal = abs(our_loss - their_loss) <= 1e-5 + 5e-3 * their_loss
    return None if is_equal else f"our loss is {our_loss}, and VW's is {their_loss}"


def worse_loss(ours: Run, theirs: Run) -> str | None:
    """Object if our loss is over 2% above VW's. This suits runs that need not match VW's."""
    our_loss, their_loss = (reported(run, "average loss") for run in (ours, theirs))
    is_as_good = our_loss <= 1e-4 + 1.02 * their_loss
    return None if is_as_good else f"our loss is {our_loss}, and VW's is {their_loss}"


def beside_vw(name: str, data: Path | str, flags: str, vw_flags: str = "") -> Workload:
    words = ["-d", str(data), *shlex.split(flags)]
    peer = [*VW, *words, *shlex.split(vw_flags)]
    return Workload(name, [*LEVERET, *words], peer, disagreement=different_loss)


def real_file(setting: Setting, name: str, times: int) -> Path:
    """A real training file, uncompressed and repeated."""
    assert setting.data
    with open_input(next((setting.data / "vw-bench").glob(f"{name}.train.*"))) as file:
        return repeated(file.read(), times, setting.folder / f"{name}x{times}.vw")


def workloads(setting: Setting) -> Iterator[Workload]:
    if not setting.data:
        yield from _generated(setting)
        return
    for name, (times, flags) in REAL.items():
        if setting.wants(name):
            repeats = int(times * setting.scale) if setting.scale >= 1 else 1
            yield beside_vw(name, real_file(setting, name, repeats), flags)


def _generated(setting: Setting) -> Iterator[Workload]:
    folder, wants = setting.folder, setting.wants
    quoted = shlex.quote(str(folder))

    def file(shape: str, megabytes: float, suffix: str = ".vw") -> Path:
        return generate(folder, shape, megabytes * setting.scale, suffix)

    for name, shape, megabytes, flags in GENERATED:
        if wants(name):
            yield beside_vw(name, file(shape, megabytes), flags)
    if wants(name := "mini-batches of 100"):  # VW has none, so the peer is its online update.
        workload = beside_vw(name, file("text", 3000), LOGISTIC)
        yield workload._replace(ours=[*workload.ours, "--minibatch", "100"], disagreement=None)
    if wants(name := "prediction with -p"):
        sample = generate(folder, "short_lines", 10)
        run_once([*VW, "-d", sample, *LOGISTIC.split(), "-q", "ui", "-f", folder / "short.model"])
        flags = f"{LOGISTIC} -t -i {quoted}/short.model -p {quoted}/predictions"
        yield beside_vw(name, file("short_lines", 400), flags)
    if wants(name := "gzip input"):
        yield beside_vw(name, file("text", 1250, ".gz"), LOGISTIC)
    if wants(name := "standard input"):
        yield beside_vw(name, "/dev/stdin", LOGISTIC)._replace(stdin=file("text", 3000))
    if wants(name := "load and save a large model"):
        yield _large_model(name, setting)
    if wants(name := "-b 29 on 6 MB, for memory"):
        sample, model = generate(folder, "text", 6), f"{quoted}/wide.model"
        yield beside_vw(name, sample, f"{LOGISTIC} --ngram 2 -b 29 -f {model}", "--sparse_weights")
        yield beside_vw(
            f"{name}, predicting", sample, f"{LOGISTIC} -t -i {model}", "--sparse_weights"
        )
    if wants(name := "start on one line"):
        yield beside_vw(name, repeated(b"1 |a x\n", 1, folder / "one-line.vw"), "")


def _large_model(name: str, setting: Setting) -> Workload:
    data = generate(setting.folder, "two_fields", min(48, 48 * setting.scale))
    one_line = repeated(b"1 |q x\n", 1, setting.folder / "one-more.vw")
    commands = []
    for label, program in (("ours", LEVERET), ("vw", VW)):
        model = setting.folder / f"large-{label}.model"
        run_once([*program, "-d", data, "-q", "qd", "-b", "25", "-f", model])
        commands.append([*program, "-d", str(one_line), "-i", str(model), "-f", f"{model}.again"])
    return Workload(name, commands[0], commands[1], disagreement=different_loss)
