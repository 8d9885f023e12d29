"""This package has VW's interfaces: its text data, reports, model files and `Workspace`."""
