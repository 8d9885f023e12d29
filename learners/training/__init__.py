"""This package trains linear models. All training goes through `methods.train`, so start there."""
