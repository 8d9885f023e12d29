"""This package holds the tasks, which VW calls reductions.

To add one, write a file that sets ``TASK`` to a `Task`, and list it in `options.table.TASKS`.
"""
