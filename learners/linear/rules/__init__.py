"""This package holds the update rules.

To add one, write a file that sets ``RULE`` to a `Rule`, and list it in `options.table.RULES`.
"""
