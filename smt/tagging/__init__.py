"""Tags, lemmas and chunks: from a corpus alone, or for Polish among Morfeusz's analyses."""
