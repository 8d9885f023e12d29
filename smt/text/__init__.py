"""This package handles lines, tokens and word ids, which n-best lists and corpora both use."""
