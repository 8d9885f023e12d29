"""Linear learners under VW's reductions: regression, one-against-all, costs, candidates."""
