#!/usr/bin/env bash
# Runs Windows' Python under Wine, with the arguments given, as in `tests/windows.sh -m pytest`.
# It needs Wine and micromamba. The first run installs Python and our requirements in build/windows.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
home="${WINDOWS_HOME:-$root/build/windows}"
export WINEPREFIX="$home/wine" WINEDEBUG=-all

if [[ ! "$home/installed" -nt "$root/setup.cfg" ]]; then
  rm -rf "$home" && mkdir -p "$home"
  wine winecfg -v win10
  micromamba create --quiet --yes --platform win-64 --prefix "$home/python" \
    --channel conda-forge python=3.12
  rm -f "$home/python/DLLs/_wmi.pyd"  # Wine 8 cannot run it.
  # pip judges requirements by this system, so those that only Windows has are named here.
  python3 -m pip install --quiet --target "$home/python/Lib/site-packages" --platform win_amd64 \
    --python-version 3.12 --only-binary=:all: "$root[dask,sklearn,pandas,report]" \
    colorama pywin32 conllu pytest pytest-xdist
  touch "$home/installed"
fi

# Wine's own C library lacks functions that NumPy needs, so Microsoft's is used. The tests' own
# files are UTF-8; the commands that they start do not inherit that setting.
export WINEDLLOVERRIDES='ucrtbase=n;winedbg.exe=d' PYTHONUTF8=1
export PYTHONPATH="Z:$root" LEVERET_CACHE_DIR="Z:$home/kernels" PYTHONPYCACHEPREFIX="Z:$home/bytecode"
unset PYTHONDONTWRITEBYTECODE
true | wine "$home/python/python.exe" "$@" 2>&1 | cat  # Wine fails on a stream that is a file.
