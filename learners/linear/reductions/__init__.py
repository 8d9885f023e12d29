"""This package holds the layers between a task and its rule: bootstrap, factors and a network.

Each reduction wraps a `BaseLearner` or a `flat.Step`, and so works with every task, rule and loss.
The module `stack` puts the reductions together in VW's order.
"""
