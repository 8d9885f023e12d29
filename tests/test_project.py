"""The rules of the tree, the examples in the manual, and installing."""

import ast
import doctest
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.S | re.M)


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("features", {"learners", "smt"}), ("learners", {"smt", "numba"}), ("smt", {"numba"})],
)
def test_imports_point_one_way(package, forbidden):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [it.name for it in node.names]
                )
                assert not {name.split(".")[0] for name in names} & {
                    *forbidden,
                    "bench",
                    "vowpalwabbit",
                }, path


@pytest.mark.parametrize(
    "page", [it for it in PAGES if BLOCK.search(it.read_text())], ids=lambda it: it.name
)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page, "exec"), scope)
        else:
            session = doctest.DocTestParser().get_doctest(code, scope, page.name, str(page), 0)
            assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
            scope = session.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "bench-results")
    source, target = (
        shutil.copytree(ROOT, tmp_path / "source", ignore=ignored),
        tmp_path / "installed",
    )
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", target, source]
    subprocess.run([sys.executable, *install], check=True)
    # Without `site`, the editable install cannot stand in for a file that the wheel lacks.
    program = f"import sys; sys.path[:0] = {[str(target), sysconfig.get_path('purelib')]}\n"
    program += (
        "import runpy; sys.argv = sys.argv[1:]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    command = [sys.executable, "-I", "-S", "-c", program, target / "bin/leveret-smt", "demo"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "BLEU" in result.stdout
