"""Training on real worker processes."""

import gzip
import os
import signal

import numpy as np
import psutil
import pytest

from features.errors import InputError
from features.files import Source
from features.vw.reader import cut_points
from learners import LinearRegressor, OneAgainstAll, StructuredPerceptron
from learners.cluster import Changes, average, connect
from learners.linear.data import InFile, run_through
from learners.linear.model import LinearModel
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.training.cluster import ClusterTrainer
from tests.learners.tools import ours, random_examples


@pytest.fixture(scope="module")
def client():
    with connect("local:2") as client:
        yield client


@pytest.mark.parametrize("task", ["regression", "ldf"])
@pytest.mark.parametrize("count", [1, 3, 500])
def test_shards_split_no_line_and_no_group(tmp_path, task, count):
    text = random_examples(np.random.default_rng(0), task).replace("\n", "\r\n").encode()
    (tmp_path / "plain").write_bytes(text)
    (tmp_path / "packed").write_bytes(gzip.compress(text))
    cuts = cut_points(tmp_path / "plain", count, task == "ldf")
    assert cuts == sorted(cuts) == cut_points(tmp_path / "packed", count, task == "ldf")
    assert (cuts[0], cuts[-1], len(cuts)) == (0, len(text), count + 1)
    assert all(text[:cut].endswith(b"\r\n" * (1 + (task == "ldf"))) for cut in cuts[1:])


def test_merging_in_pairs_is_the_weighted_mean():
    rng = np.random.default_rng(0)
    values, mass = (
        rng.normal(size=(3, 20, 1)),
        rng.random((3, 20, 1)) * (rng.random((3, 20, 1)) < 0.6),
    )
    parts = [Changes(rows := np.flatnonzero(m), v[rows], m[rows]) for v, m in zip(values, mass)]
    merged = average(average(parts[0], parts[1]), parts[2])
    np.testing.assert_array_equal(merged.rows, np.flatnonzero(mass.sum(0)))
    expected = (values * mass).sum(0)[merged.rows] / mass.sum(0)[merged.rows]
    np.testing.assert_allclose(merged.values, expected)


def whole_table(model):
    return model.get_rows(model.index.rows_of(np.arange(model.index.slot_count)))


@pytest.mark.cluster
def test_a_pass_averages_by_the_accumulators(client, tmp_path):
    (tmp_path / "data").write_text(random_examples(np.random.default_rng(0), "regression", 200))
    data, settings = InFile(Source(str(tmp_path / "data"))), Settings(bits=10)
    tables = []
    for shard in data.shards(2, settings):
        run_through(shard, runner := Runner(LinearModel(settings)))
        tables.append(whole_table(runner.model)[:, :2, 0])
    weights, squares = np.array(tables).transpose(2, 0, 1)
    trainer = ClusterTrainer(client, runner := Runner(LinearModel(settings)), data)
    trainer.one_pass()
    expected = (weights * squares).sum(0) / np.maximum(squares.sum(0), 1e-30)
    np.testing.assert_allclose(whole_table(runner.model)[:, 0, 0], expected, atol=1e-6)
    assert runner.totals["examples"].sum() == 200
    assert 0 < trainer.bytes_sent[0] <= 3 * 20 * np.count_nonzero(squares.sum(0))


@pytest.mark.cluster
def test_estimators_learn_on_a_cluster(client):
    best = np.random.default_rng(0).integers(3, size=300)
    X = [{"key": f"k{key}"} for key in best]
    assert (OneAgainstAll(passes=3).fit(X, best, client=client).predict(X) == best).all()
    groups = [[[f"k{key}-{option}"] for option in range(3)] for key in best]
    model = StructuredPerceptron(passes=3).fit(groups, 1 - np.eye(3)[best], client=client)
    assert (model.predict(groups) == best).all()


@pytest.mark.cluster
def test_mixing_equal_shards_gives_one_shards_perceptron(client):
    rng = np.random.default_rng(0)
    groups, costs = list(rng.integers(3, size=(30, 4, 5))), list(rng.random((30, 4)))
    alone = StructuredPerceptron(passes=3, shuffle=False).fit(groups, costs)
    mixed = StructuredPerceptron(passes=3, shuffle=False).fit(groups * 2, costs * 2, client=client)
    np.testing.assert_allclose(
        *(model.decision_function(groups) for model in (mixed, alone)), atol=1e-4
    )


@pytest.mark.cluster
def test_a_bad_line_has_its_number_in_the_whole_file(client, tmp_path):
    (tmp_path / "data").write_text("1 | a\n" * 90 + "oops | a\n")
    with pytest.raises(InputError, match="data:91: the label 'oops'"):
        LinearRegressor().fit(tmp_path / "data", client=client)


@pytest.mark.cluster
def test_a_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [
        connection
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    ]
    assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}


class DiesOnce(InFile):
    """The first worker to reach the second pass is killed in the middle of it."""

    def shards(self, count, settings):
        return [DiesOnce(*shard) for shard in super().shards(count, settings)]

    def indexed(self, indexers, pass_index=0):
        for step in super().indexed(indexers, pass_index):
            if (
                pass_index == 1
                and self.start == 0
                and not os.path.exists(self.source.name + ".killed")
            ):
                open(self.source.name + ".killed", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            yield step


@pytest.mark.cluster
def test_a_killed_worker_changes_nothing(client, tmp_path):
    (tmp_path / "data").write_text(random_examples(np.random.default_rng(0), "oaa", 300))
    tables = []
    for kind in (InFile, DiesOnce):
        runner = Runner(LinearModel(Settings(task="oaa", classes=3, bits=12)))
        trainer = ClusterTrainer(client, runner, kind(Source(str(tmp_path / "data"))))
        for _ in range(3):
            trainer.one_pass()
        tables.append(whole_table(runner.model))
    assert (tmp_path / "data.killed").exists()
    np.testing.assert_array_equal(*tables)


@pytest.mark.cluster
def test_news20_is_within_a_point_of_one_process(shared_data, leveret, here):
    train, test = (
        next((shared_data / "vw-bench").glob(f"news20.{split}.*")) for split in ("train", "test")
    )
    errors = []
    for cluster in ([], ["--dask", "local:2"]):
        leveret(train, "--oaa=20", "-b22", "--passes=5", "--holdout_off", "-f", "model", *cluster)
        errors.append(float(ours(f"{test} -t -i model").split("average loss = ")[1].split()[0]))
    assert errors[1] < errors[0] + 0.01


@pytest.mark.cluster
def test_zero_and_minus_one_in_different_shards_are_refused(client, tmp_path):
    (tmp_path / "data").write_text("0 | a\n1 | b\n" * 9 + "1 | b\n" * 50 + "-1 | a\n" * 9)
    with pytest.raises(InputError, match="both 0 and -1"):
        LinearRegressor(loss="logistic").fit(tmp_path / "data", client=client)


@pytest.mark.parametrize("cause", ["lacks Leveret", "another release"])
@pytest.mark.cluster
def test_a_cluster_without_this_release_is_refused(tmp_path, cause):
    def replace_smt(folder):
        import importlib.machinery
        import sys
        import types

        sys.modules["smt"] = types.ModuleType("smt")
        sys.modules["smt"].__spec__ = importlib.machinery.ModuleSpec("smt", None, origin=folder)

    with connect("local:1") as client:
        client.run(replace_smt, str(tmp_path / "init") if "another" in cause else None)
        with pytest.raises(InputError, match=f"the worker at .*{cause}"):
            LinearRegressor().fit([[1.0], [2.0]], [1, 2], client=client)
