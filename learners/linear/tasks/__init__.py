"""The four reductions. Each turns a group of rows into a prediction and into targets to learn.

Each is a function of the update rule, so that a run compiles only the pair that it uses.
"""
