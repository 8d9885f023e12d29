"""This package has VW's outward forms: its text data, reports, model files and `Workspace`."""
