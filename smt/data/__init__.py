"""Lists with their references, sources and trees, checked against each other."""
