"""A package, so that one of this name which a peer has installed cannot hide it."""
