import numpy as np
import pytest

from features.errors import InputError
from learners.structured.network import Network, NetworkInput, NetworkLearner, lstm
from learners.structured.network.learning import backward
from learners.structured.network.lstm import Lstm, PackedSequences


def two_way_input(lengths, features):
    """Each token has one feature, and chooses between labels 0 and 1."""
    count = len(features)
    return NetworkInput(
        np.cumsum([0, *lengths]),
        features.astype(np.uint32)[:, None].copy(),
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


def test_states_are_those_of_a_naive_lstm():
    random = np.random.default_rng(0)
    weights = Lstm(*(random.normal(size=(2, size, 12)).astype(np.float32) for size in (5, 3, 1)))
    inputs, starts, lengths = random.normal(size=(11, 5)), [1, 7, 0], [6, 4, 1]
    batch = PackedSequences.of(np.array(starts), np.array(lengths))
    states = np.empty((11, 6))
    states[batch.tokens], _ = lstm.forward(weights, batch, np.float32(inputs[batch.tokens]))
    for start, length in zip(starts, lengths):
        own = inputs[start : start + length]
        rightward = list(naive_states(*(it[0] for it in weights), own))
        leftward = list(naive_states(*(it[1] for it in weights), own[::-1]))[::-1]
        assert states[start : start + length] == pytest.approx(np.c_[rightward, leftward], abs=1e-5)


def test_gradients_match_finite_differences():
    random = np.random.default_rng(1)
    network, given = Network.initial(4, 2, random), two_way_input([5, 0, 2, 3], np.zeros(10))
    network.hidden_bias[:] = np.tile([3, -3], 64)  # Far from the kink.
    [batch], by_score = given.batches(100), np.float32(random.normal(size=(10, 2)))
    inputs = np.float32(random.normal(size=(10, 64)))

    def activations():
        return network.forward(given, batch, inputs, np.zeros(20))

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
    learner = NetworkLearner(4, 2, 15 * features.size, 0)
    for _ in range(15):
        learner.learn(given, correct)
    assert learner.network.probabilities(given)[correct].min() > 0.5


def test_batches_hold_each_token_once_whatever_the_lengths():
    given = two_way_input([0, 700, 1, 0, 250], np.zeros(951))
    assert sorted(np.concatenate([it.tokens for it in given.batches(300)])) == list(range(951))
    assert two_way_input([0], np.zeros(0)).batches(300) == []


def test_malformed_weights_are_refused():
    network = Network.initial(4, 2, np.random.default_rng(0))
    assert network.checked(2) is network
    for change in (
        {"embeddings": network.embeddings[:3]},
        {"to_attributes": network.to_attributes[:, :1]},
        {"gate_bias": network.gate_bias + np.nan},
    ):
        with pytest.raises(InputError, match="malformed"):
            network._replace(**change).checked(2)
