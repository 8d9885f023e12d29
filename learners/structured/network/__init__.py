"""A small recurrent network that chooses among candidates."""

from learners.structured.network.learning import NetworkLearner, NetworkOptions
from learners.structured.network.model import Network, NetworkInput

__all__ = ["Network", "NetworkInput", "NetworkLearner", "NetworkOptions"]
