"""What can stand between a task and its rule: a bootstrap, factors, and a hidden layer.

Each wraps a `BaseLearner` or a `flat.Step`, and so goes with every task, rule and loss. `stack`
puts them together in VW's order.
"""
