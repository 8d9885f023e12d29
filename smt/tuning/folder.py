"""This module writes the scripts that ``mert-moses.pl`` calls.

Each script runs ``python -m smt.tuning`` with the Python and the Leveret that wrote it.
"""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path

from features.errors import InputError
from features.files import FilePath
from features.outputs import atomic_output
from features.system import require_unix

MERT_RESULT, PRO_HEADER = "weights.txt", "# Weights from Leveret's pro\n"
#: Without ``megam_i686.opt``, the driver would try to download MegaM.
PROGRAMS = ("extractor", "mert", "kbmira", "pro", "evaluator", "megam_i686.opt")
_HEADER = "#!/bin/sh\n# Written by 'leveret-smt mertdir', for mert-moses.pl --mertdir.\n"


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER.encode()


def write_programs(folder: FilePath) -> Path:
    """Write the scripts into ``folder``, and return its absolute path for ``--mertdir``."""
    require_unix("mertdir, which writes shell scripts for mert-moses.pl,")
    absolute = Path(folder).absolute()
    if odd := re.search(r"[^\w/.,+@%:=-]", str(absolute)):
        cause = f"mert-moses.pl does not quote paths, so this one cannot have '{odd[0]}' in it"
        raise InputError(cause, absolute)
    for path in (absolute / name for name in PROGRAMS):
        if (path.exists() or path.is_symlink()) and not _is_ours(path):
            raise InputError(
                "this is another program, which would be lost: name a new folder", path
            )
    absolute.mkdir(parents=True, exist_ok=True)
    root, python = (
        shlex.quote(str(place)) for place in (Path(__file__).parents[2], sys.executable)
    )
    for name in PROGRAMS:
        command = f'PYTHONPATH={root}"${{PYTHONPATH:+:$PYTHONPATH}}" exec {python} -P -m smt.tuning'
        with atomic_output(absolute / name) as file:
            file.write(f'{_HEADER}{command} {name} "$@"\n'.encode())
        (absolute / name).chmod(0o755)
    return absolute
