"""This package holds linear learners under VW's reductions, such as one-against-all and LDF."""
