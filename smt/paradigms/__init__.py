"""Choosing among the forms of lemmas: what the inflector and the post-editor both stand on."""
