"""The rules of the tree, the examples in the manual, and installing."""

import ast
import collections
import configparser
import doctest
import enum
import graphlib
import importlib.metadata
import inspect
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [page for page in PAGES if page.name.startswith("guide-")]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.S | re.M)


#: A package imports only from those on earlier lines.
LAYERS = """
features
learners.options learners.solver learners.cluster
learners.structured learners.linear
learners.training
learners.datasets
learners.vw
learners.report
learners.estimators
learners.cli
smt.text
smt.templates smt.morphology
smt.languages
smt.nbest
smt.corpus
smt.trees
smt.metrics smt.report
smt.data
smt.tuning
smt.paradigms smt.segmentation
smt.tagging
smt.parsing
smt.rerank smt.inflection smt.postedit
smt.cli
"""
JOBS = {"smt.tagging", "smt.parsing", "smt.rerank", "smt.inflection", "smt.postedit"}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for package in ("features", "learners", "smt")
    for path in (ROOT / package).rglob("*.py")
}


def imports_of(module):
    """All of them: also those inside functions, and those for type checking."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in inner)


def package_of(module):
    return ".".join(module.split(".")[:2])


def test_imports_point_one_way():
    layers = {name: at for at, line in enumerate(LAYERS.splitlines()) for name in line.split()}
    tops = ["features", "learners", "smt"]
    for module in SOURCES:
        for imported in SOURCES.keys() & imports_of(module):
            here, there = package_of(module), package_of(imported)
            assert tops.index(there.split(".")[0]) <= tops.index(here.split(".")[0]), (
                module,
                imported,
            )
            if here != there and {here, there} <= layers.keys():
                assert layers[there] < layers[here], (module, imported)
                assert not {here, there} <= JOBS or imported == there, (module, imported)


@pytest.mark.parametrize("unit", [str, package_of], ids=["modules", "packages"])
def test_there_is_no_circle_of_imports(unit):
    graph = collections.defaultdict(set)
    for module in SOURCES:
        graph[unit(module)] |= {*map(unit, SOURCES.keys() & imports_of(module))} - {unit(module)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph)


def test_a_class_name_has_one_meaning():
    homes = collections.defaultdict(list)
    for module, tree in SOURCES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_the_requirements_are_what_the_source_imports():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lists = [config["options"]["install_requires"]]
    lists += [
        config["options.extras_require"][name]
        for name in ("dask", "sklearn", "report", "pandas", "onnx")
    ]
    required = set(re.findall(r"(?m)^[\w-]+", "\n".join(lists)))
    tops = {name.partition(".")[0] for module in SOURCES for name in imports_of(module)}
    tops -= {*sys.stdlib_module_names, "features", "learners", "smt"}
    distributions = importlib.metadata.packages_distributions()
    tops.add("tzdata")  # `zoneinfo` imports it.
    assert {distributions[top][0].lower().replace("_", "-") for top in tops} == required


def test_only_the_kernels_compiler_imports_numba():
    users = {module for module in SOURCES if "numba" in " ".join(imports_of(module))}
    assert {*map(package_of, users)} == {"features.kernels"}


@pytest.mark.parametrize("package", ["features", "learners", "smt"])
def test_each_export_explains_its_parameters_with_an_example(package):
    module = importlib.import_module(package)
    for name in module.__all__:
        public = getattr(module, name)
        if isinstance(public, type) and issubclass(public, Exception | enum.Enum):
            continue
        assert ">>>" in public.__doc__, name
        for parameter in inspect.signature(public).parameters:
            assert re.search(rf"\b{parameter}\b", public.__doc__), (name, parameter)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text()) and page not in GUIDES],
    ids=lambda page: page.name,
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.unix("bin folder")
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
