"""This package holds the only way to train a linear model. Start reading at `methods.train`."""
