"""This package holds the parts of a contextual bandit, which sees the cost of one action only.

As in VW, a bandit reduces its work to regressions of the actions' costs.

- `events` scores an event's actions with one *regressor*, or teaches it, as LDF does.
- `costs` has the *estimators*, which turn the one known cost into a policy's lessons.
- `explorers` has a module for each way to turn predicted costs into probabilities.
- `evaluation` estimates what a policy would have cost on the logged events.

The tasks `cb_adf`, `cb`, `cbify` and `cb_eval` put these together.
"""
