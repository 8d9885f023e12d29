"""This package measures the quality of translations."""
