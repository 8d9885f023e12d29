"""This package has a module for each way to explore, which sets ``EXPLORER`` to an `Explorer`.

To add one, also declare its options in `learners.options.bandits`, and add it to `EXPLORERS`.
"""
