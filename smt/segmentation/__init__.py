"""This package cuts text into a treebank's sentences and words, and scores such cuts."""
