"""Runs the suites, and reports them as a table, as JSON and as a chart."""

from __future__ import annotations

import argparse
import importlib
import json
import pkgutil
import re
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import suites
from bench.chart import draw_chart
from bench.suites.linear import beside_vw
from bench.timing import Setting, Workload, compare, reported

SCALES = {"small": 0.02, "large": 1.0, "huge": 10.0}
SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
_HEADING = """
| Workload | Leveret s | CPU s | MB | Peer | Peer s | CPU s | MB | Times as fast |
| --- | --: | --: | --: | --- | --: | --: | --: | --: |"""


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all")
    parser.add_argument("--size", action="append", choices=SCALES, help="default: small and large")
    parser.add_argument("--only", default="", metavar="REGEX", help="the workloads to run")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each program (3)")
    parser.add_argument("--data", type=Path, help="a folder of real data; see docs/results.md")
    parser.add_argument("--file", type=Path, help="time your own VW file, instead of the suites")
    parser.add_argument("--flags", default="", help="VW's flags for it, as --flags='--oaa 3'")
    parser.add_argument("--work", type=Path, help="keep generated inputs here for later runs")
    parser.add_argument("--out", type=Path, default=Path("bench-results"), help="(bench-results)")
    return parser.parse_args()


def _result(workload: Workload, repeats: int) -> dict[str, Any]:
    ours, *peers = compare(workload, repeats)
    result: dict[str, Any] = {"workload": workload.name, "peer_name": workload.peer_name}
    for name, run in zip(("ours", "peer"), (ours, *peers)):
        result[name] = {field: getattr(run, field) for field in run._fields if field != "output"}
    if peers:
        result["ratio"] = peers[0].seconds / ours.seconds
    if workload.items:
        result["rate"] = f"{workload.items / ours.seconds:,.0f} {workload.unit}/s"
    if sent := reported(ours, "bytes sent per pass"):
        result["rate"] = f"{sent / 1e6:.1f} MB sent per pass"
    return result


def _row(result: dict[str, Any]) -> str:
    def cells(run: dict[str, float] | None) -> str:
        return (
            "{seconds:.2f} | {cpu_seconds:.2f} | {peak_megabytes:.0f}".format(**run)
            if run
            else " | | "
        )

    name = result["workload"] + (f" ({result['rate']})" if "rate" in result else "")
    peer, ratio = (result["peer_name"], f"{result['ratio']:.1f}") if "peer" in result else ("", "")
    return f"| {name} | {cells(result['ours'])} | {peer} | {cells(result.get('peer'))} | {ratio} |"


def _sections(arguments: argparse.Namespace) -> Iterator[tuple[str, Iterator[Workload]]]:
    if arguments.file:
        yield "own", iter([beside_vw(arguments.file.name, arguments.file, arguments.flags)])
        return
    for size in arguments.size or ["small", "large"]:
        for suite in arguments.suite or SUITES:
            with tempfile.TemporaryDirectory() as scratch:
                folder = (arguments.work or Path(scratch)).resolve()
                folder.mkdir(parents=True, exist_ok=True)
                setting = Setting(folder, SCALES[size], arguments.data, arguments.only)
                yield (
                    f"{suite}-{size}",
                    importlib.import_module(f"bench.suites.{suite}").workloads(setting),
                )


def main() -> None:
    arguments = _parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for title, workloads in _sections(arguments):
        print(f"\n## {title}\n{_HEADING}", flush=True)
        results = []
        for workload in workloads:
            if re.search(arguments.only, workload.name):
                results.append(_result(workload, arguments.repeats))
                print(_row(results[-1]), flush=True)
        (arguments.out / f"{title}.json").write_text(json.dumps(results, indent=1))
        if ratios := {
            result["workload"]: result["ratio"] for result in results if "ratio" in result
        }:
            peers = {result["peer_name"] for result in results if "ratio" in result}
            for peer in sorted(peers):
                alike = [
                    result["ratio"]
                    for result in results
                    if "ratio" in result and result["peer_name"] == peer
                ]
                print(f"\nGeometric mean beside {peer}: {statistics.geometric_mean(alike):.1f}")
            draw_chart(
                ratios,
                peers.pop() if len(peers) == 1 else "the peer",
                arguments.out / f"{title}.svg",
            )


if __name__ == "__main__":
    main()
