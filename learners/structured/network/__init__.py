"""This package has a small recurrent network that chooses among candidates."""

from learners.structured.network.model import Network, NetworkInput
from learners.structured.network.training import NetworkLearner, NetworkOptions

__all__ = ["Network", "NetworkInput", "NetworkLearner", "NetworkOptions"]
