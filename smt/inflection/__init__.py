"""Choosing the forms of Polish words: from lemmas, or to repair a translation."""
