"""The daemon beside VW's: one request at a time, and clients that stream.

VW's listens on every address, so both run in a network namespace, which needs Linux.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator

from bench.suites.linear import LOGISTIC
from bench.synthetic import generate
from bench.timing import LEVERET, VW, Run, Setting, Workload, reported, run_once

_ISOLATED = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
_CLIENTS = (*_ISOLATED, sys.executable, "-m", "bench.clients")
_VW_DAEMON = (*VW, "--passes", "1")  # Its Python module serves only if it has passes to make.
#: Name, shape, megabytes at scale 1, the model's flags, and the daemon's.
MODELS = [
    ("short lines, -q", "short_lines", 20, f"{LOGISTIC} -q ui", "-t"),
    ("short lines, learning", "short_lines", 20, f"{LOGISTIC} -q ui", LOGISTIC),
    ("text", "text", 100, LOGISTIC, "-t"),
    ("--oaa 10 --probabilities", "topics10", 40, f"{LOGISTIC} --oaa 10", "-t --probabilities"),
    ("LDF", "candidates", 10, "--csoaa_ldf mc -q st", "-t"),
]
LOADS = {"round trips": 0, "1 client streams": 1, "4 clients stream": 4}


def _different_answers(ours: Run, theirs: Run) -> str | None:
    for name in ("answers", "mean"):
        own, other = reported(ours, name), reported(theirs, name)
        if abs(own - other) > (5e-3 * other if name == "mean" else 0):
            return f"{name} is {own} for us, and {other} for VW"
    return None


def workloads(setting: Setting) -> Iterator[Workload]:
    for title, shape, megabytes, training, serving in MODELS if sys.platform == "linux" else ():
        for load, clients in LOADS.items():
            # Clients that teach at once have no order, and VW's children lose updates.
            if not setting.wants(name := f"{load}: {title}") or (
                clients > 1 and "-t" not in serving
            ):
                continue
            data = generate(setting.folder, shape, megabytes * setting.scale)
            model = setting.folder / "served.vw-model"
            run_once([*VW, "-d", data, *training.split(), "--examples", "5000", "-f", model])
            flags = ["-i", str(model), *serving.split(), "--num_children", str(max(clients, 1))]
            ours, theirs = (
                [*_CLIENTS, str(data), str(clients), *daemon, *flags]
                for daemon in (LEVERET, _VW_DAEMON)
            )
            yield Workload(name, ours, theirs, disagreement=_different_answers, times_itself=True)
