"""This package writes reports as HTML pages that have no script and load nothing."""
