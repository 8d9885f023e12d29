"""The rules of docs/architecture.md that the source itself can be checked against."""

import ast
import inspect
import re

import pytest

import learners
from learners.model import Model
from tests.test_project import ROOT, SOURCES

FRONT_ENDS = ("learners.cli", "learners.estimators", "learners.vw", "learners.sklearn")
TRAINERS = {"Trainer", "Sweep", "Search", "ClusterTrainer", "SolverProblem", "run_passes"}
#: These belong to named tuples and to the standard library.
NOT_OURS = {"_replace", "_asdict", "_fields", "_exit"}


def nodes_in(prefixes, kind):
    for module, tree in SOURCES.items():
        if module.startswith(prefixes):
            yield from ((module, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_only_the_training_package_builds_a_trainer_or_a_sweep():
    importers = {
        module
        for module, node in nodes_in(("learners", "smt"), ast.ImportFrom)
        if node.module.startswith("learners.training")
        and TRAINERS & {alias.name for alias in node.names}
    }
    assert importers and all(module.startswith("learners.training.") for module in importers)


def test_only_the_formatter_writes_lines_of_predictions():
    calls = nodes_in(("learners",), ast.Call)
    assert {module for module, call in calls if ast.unparse(call.func) == "write_lines"} == {
        "learners.linear.formatter"
    }


def test_no_module_imports_anothers_private_name():
    imports = nodes_in(("features", "learners", "smt"), ast.ImportFrom)
    assert [
        (module, alias.name)
        for module, node in imports
        for alias in node.names
        if alias.name.startswith("_") and not alias.name.startswith("__")
    ] == []


@pytest.mark.parametrize(
    "module",
    [
        name
        for name in SOURCES
        if name.startswith((*FRONT_ENDS, "learners.training", "learners.datasets"))
    ],
)
def test_a_module_uses_only_its_own_private_members(module):
    attributes = [node for node in ast.walk(SOURCES[module]) if isinstance(node, ast.Attribute)]
    is_own = [ast.unparse(node.value) in ("self", "cls", "super()") for node in attributes]
    own = {node.attr for node, yes in zip(attributes, is_own) if yes}
    reached = {
        node.attr for node, yes in zip(attributes, is_own) if not yes and node.attr[0] == "_"
    }
    assert {name for name in reached - own - NOT_OURS if not name.startswith("__")} == set()


def test_estimators_inherit_through_at_most_two_levels():
    for name in learners.__all__:
        kind = getattr(learners, name)
        if inspect.isclass(kind) and issubclass(kind, Model):
            bases = [
                base for base in kind.__mro__[1:] if issubclass(base, Model) and base is not Model
            ]
            assert len(bases) <= 2, name


def test_only_one_module_knows_which_system_it_runs_on():
    unportable = re.compile(
        r"sys\.platform|os\.(name|f?ch(own|mod)|geteuid|preadv?|sysconf)|signal\.SIG(HUP|PIPE)"
    )
    packages = "features", "learners", "smt"
    users = {
        module
        for module, node in nodes_in(packages, ast.Attribute)
        if unportable.fullmatch(ast.unparse(node))
    }
    users |= {
        module
        for module, node in nodes_in(packages, ast.alias)
        if node.name in ("fcntl", "termios", "resource", "select", "msvcrt", "platform")
    }
    assert users == {"features.system"}


def test_no_variable_is_called_it():
    paths = [
        path
        for top in ("features", "learners", "smt", "bench", "tests")
        for path in (ROOT / top).rglob("*.py")
    ]
    assert [
        f"{path}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if getattr(node, "id", None) == "it" or getattr(node, "arg", None) == "it"
    ] == []
