"""Reranking n-best lists: their features, training, and choosing a hypothesis."""
