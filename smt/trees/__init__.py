"""Syntax trees from any parser, as phrases, heads and chunks."""
