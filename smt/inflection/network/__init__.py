"""A small recurrent network that chooses among candidates. It knows nothing of language."""

from smt.inflection.network.learning import NetworkLearner
from smt.inflection.network.model import Network, Problem

__all__ = ["Network", "NetworkLearner", "Problem"]
