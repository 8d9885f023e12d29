import numpy as np
import pytest

from features.errors import InputError
from learners.structured.network import Network, NetworkInput, NetworkLearner, NetworkOptions, lstm
from learners.structured.network.learning import backward, forward
from learners.structured.network.lstm import Lstm, PackedSequences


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
        admit, keep, show = (1 / (1 + np.exp(-2 * it)) for it in gates)
        cell = admit * np.tanh(update) + keep * cell
        state = show * np.tanh(cell)
        yield state


@pytest.mark.parametrize("learns", [False, True])
def test_states_are_those_of_a_naive_lstm(learns):
    random = np.random.default_rng(0)
    weights = Lstm(*(random.normal(size=(2, size, 32)).astype(np.float32) for size in (5, 8, 1)))
    inputs, starts, lengths = random.normal(size=(18, 5)), [1, 7, 11, 14, 16, 0], [6, 4, 3, 2, 2, 1]
    batch = PackedSequences.of(np.array(starts), np.array(lengths))
    trace = lstm.forward(
        weights, batch, weights.projected(np.float32(inputs)), batch.tokens, learns
    )
    states = np.empty((18, 16))
    states[batch.tokens] = np.hstack(trace.outputs(batch, np.arange(18)))
    for start, length in zip(starts, lengths):
        own = inputs[start : start + length]
        rightward = list(naive_states(*(it[0] for it in weights), own))
        leftward = list(naive_states(*(it[1] for it in weights), own[::-1]))[::-1]
        assert states[start : start + length] == pytest.approx(np.c_[rightward, leftward], abs=5e-5)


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

    by_matrices, by_input = backward(network, batch, activations(), by_score)
    for array, gradient in zip([*network[2:], inputs], [*by_matrices, by_input], strict=True):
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
    assert sorted(np.concatenate([it.tokens for it in given.batches(300)])) == list(range(951))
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
