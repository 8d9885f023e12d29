"""This package reads lists with their references, sources and trees, and checks they agree."""
