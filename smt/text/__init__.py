"""Lines, tokens, and strings as ids: what lists and corpora both stand on."""
