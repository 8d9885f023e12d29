import numpy as np
import pytest

from features.errors import InputError
from learners.structured.network import Network, NetworkInput, NetworkLearner, NetworkOptions, lstm
from learners.structured.network.lstm import Lstm, PackedSequences, PrefixTree, Trace
from learners.structured.network.training import ClozeLearner, backward, forward, orthogonalized


def two_way_input(lengths, features):
    """Each token has one feature, and chooses between labels 0 and 1."""
    count = len(features)
    return NetworkInput(
        np.cumsum([0, *lengths]),
        features.astype(np.int64),
        np.array([[11], [12]], np.uint32),
        2 * np.arange(count + 1),
        np.tile(np.arange(2, dtype=np.int32), count),
        np.zeros((2 * count, 1), np.uint32),
        np.array([[0, 2], [1, 2]], np.int32),
    )


def naive_states(from_input, from_state, bias, inputs):
    cell = state = np.zeros(len(from_state))
    for row in inputs:
        *gates, update = np.split(row @ from_input + state @ from_state + bias[0], 4)
        admit, keep, show = (1 / (1 + np.exp(-2 * gate)) for gate in gates)
        cell = admit * np.tanh(update) + keep * cell
        state = show * np.tanh(cell)
        yield state


@pytest.mark.parametrize("learns", [False, True])
@pytest.mark.parametrize("way", [0, 1])
def test_states_are_those_of_a_naive_lstm(learns, way):
    """There are more sequences than a block has rows, and with three words many start alike."""
    random = np.random.default_rng(0)
    weights = Lstm(*(random.normal(size=(size, 32)).astype(np.float32) for size in (5, 8, 1)))
    lengths = np.sort(random.integers(1, 7, 90))[::-1]
    starts, words = np.cumsum(lengths) - lengths, random.integers(0, 3, lengths.sum())
    inputs, batch = np.float32(random.normal(size=(3, 5))), PackedSequences.of(starts, lengths)
    tokens, projected = batch.tokens[batch.orders[way]], weights.projected(inputs)
    states, is_wanted = np.empty((len(words), 8)), random.random(len(words)) < 0.7
    if learns:
        states[tokens] = lstm.forward(weights, batch, projected, words[tokens], True).states[:-1]
    else:
        tree = PrefixTree.of(batch, words[tokens], np.flatnonzero(is_wanted[tokens]))
        assert len(tree.words) < 0.7 * len(words)
        states[tokens] = lstm.forward(weights, tree, projected, tree.words, False).states[tree.rows]
    for start, length in zip(starts, lengths):
        own = np.arange(start, start + length)[:: -1 if way else 1]
        expected = np.array(list(naive_states(*weights, inputs[words[own]])))
        assert states[own][is_wanted[own]] == pytest.approx(expected[is_wanted[own]], abs=5e-5)


def test_a_stored_network_gives_the_probabilities_of_training():
    random = np.random.default_rng(3)
    given, learner = (
        two_way_input([4, 1, 4, 3], random.integers(0, 2, 12)),
        NetworkLearner(2, 12, 9, NetworkOptions(cloze=0.1, decay=0.1)),
    )
    for _ in range(9):
        learner.learn(given, given.labels == np.repeat(given.words, 2))
    network, [batch], found = learner.model(), given.batches(100), np.zeros(24)
    inputs = network.embeddings.summed(network.embeddings.rows_of(given.word_features))
    forward(network, given, batch, inputs[given.words[batch.tokens]], found, lambda shape: 1)
    assert found.std() > 0.01
    assert Network.from_stored(network.to_stored(), 2).probabilities(given) == pytest.approx(
        found, abs=1e-6
    )


def test_the_cloze_gradient_is_that_of_a_loss_that_never_reads_the_token_itself():
    random = np.random.default_rng(4)
    given, labels = two_way_input([3, 2], np.zeros(5)), np.array([0, 1, -1, 1, 0])
    [batch], cloze = given.batches(100), ClozeLearner(units=4, attributes=2, weight=0.5)
    cloze.weights[:] = random.normal(size=(8, 2))
    cloze.set_answers(given, given.labels == np.repeat(labels, 2))
    states = np.pad(random.normal(size=(2, 5, 4)), ((0, 0), (0, 1), (0, 0)))  # By token.

    def loss(states):
        seen = np.c_[states[0][[5, 0, 1, 5, 3]], states[1][[1, 2, 5, 4, 5]]]
        scores = (seen @ cloze.weights + cloze.bias)[labels >= 0]
        return 0.5 * np.sum(np.logaddexp(0, scores) - np.eye(2)[labels[labels >= 0]] * scores)

    ordered = [own[[*batch.tokens[order], 5]] for own, order in zip(states, batch.orders)]
    traces = [Trace(np.float32(side_states), None, None) for side_states in ordered]
    gradient = cloze.learn(batch, traces, np.float32(1), rate=0)
    nudge = np.pad(random.normal(0, 1e-4, (2, 5, 4)), ((0, 0), (0, 1), (0, 0)))
    found = sum(
        np.sum(by_state[:-1] * own[batch.tokens[order]])
        for by_state, own, order in zip(gradient, nudge, batch.orders)
    )
    assert found == pytest.approx((loss(states + nudge) - loss(states - nudge)) / 2, rel=1e-3)


def test_gradients_match_finite_differences():
    random = np.random.default_rng(1)
    network, given = (
        Network.initial((64, 16, 128, 2), random),
        two_way_input([5, 0, 2, 3], np.zeros(10)),
    )
    network.hidden_bias[:] = np.tile([3, -3], 64)  # Far from the kink.
    [batch], by_score = given.batches(100), np.float32(random.normal(size=(10, 2)))
    inputs = np.float32(random.normal(size=(10, 64)))

    mask = np.float32(random.integers(0, 2, (10, 96)))

    def activations():
        return forward(network, given, batch, inputs, np.zeros(20), lambda shape: mask)

    by_states = np.zeros((2, 10, 16), np.float32)
    by_matrices, by_input = backward(network, batch, activations(), by_score, by_states)
    arrays = [*network.matrices, inputs]
    for array, gradient in zip(arrays, [*by_matrices, by_input], strict=True):
        nudge, losses = np.float32(random.normal(0, 0.002, array.shape)), []
        for steps in (1, -2):
            array += steps * nudge
            losses.append(np.sum(activations().hidden @ network.to_attributes * by_score))
        array += nudge
        expected = (losses[0] - losses[1]) / 2
        assert np.sum(gradient * nudge) == pytest.approx(expected, rel=0.02, abs=2e-5)


def test_it_learns_what_only_distant_tokens_tell():
    """A token's label is the first token's feature, exclusive-or the last one's."""
    features = np.random.default_rng(2).integers(0, 2, (2000, 5))
    given = two_way_input([5] * 2000, features.ravel())
    correct = given.labels == np.repeat(features[:, 0] ^ features[:, -1], 10)
    learner = NetworkLearner(
        2, features.size, 25, NetworkOptions(embedding_rate=0.05, dropout=0.1, feature_dropout=0.0)
    )
    for _ in range(25):
        learner.learn(given, correct)
    assert learner.model().probabilities(given)[correct].min() > 0.5


def test_batches_hold_each_token_once_whatever_the_lengths():
    given = two_way_input([0, 700, 1, 0, 250], np.zeros(951))
    assert sorted(np.concatenate([batch.tokens for batch in given.batches(300)])) == list(
        range(951)
    )
    assert two_way_input([0], np.zeros(0)).batches(300) == []


def test_a_stored_network_is_the_same_and_keeps_only_features_seen_twice():
    given = two_way_input([3], np.array([0, 1, 0]))
    learner = NetworkLearner(2, tokens=3, epochs=5)
    for _ in range(5):
        learner.learn(given, given.labels == 1)
    stored = learner.model().to_stored()
    assert stored.arrays["embeddings"].shape == (1, 64)
    assert stored.arrays["embeddings"].dtype == np.float16
    again = Network.from_stored(stored, 2).probabilities(given)
    assert np.array_equal(again, learner.model().probabilities(given))
    for change in (
        {"embeddings": stored.arrays["embeddings"][:, :3]},
        {"to_attributes": stored.arrays["to_attributes"][:, :1]},
        {"gate_bias": stored.arrays["gate_bias"] + np.nan},
    ):
        with pytest.raises(InputError, match="malformed"):
            Network.from_stored(stored._replace(arrays=stored.arrays | change), 2)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6), (1, 9)])
def test_a_step_keeps_its_singular_vectors_and_evens_out_their_values(shape):
    random, rank = np.random.default_rng(0), min(shape)
    left, _, right = np.linalg.svd(random.normal(size=shape), full_matrices=False)
    values = left.T @ orthogonalized(left * np.geomspace(100, 10, rank) @ right) @ right.T
    assert values == pytest.approx(np.diag(values.diagonal()), abs=1e-9)
    assert values.diagonal() == pytest.approx(1, abs=0.35)
