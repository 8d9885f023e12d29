"""This package chooses among the forms of lemmas, for the inflector and the post-editor."""
