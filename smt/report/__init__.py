"""This package compares systems in a table for the terminal and a self-contained HTML page."""

from smt.report.content import Comparison, Difference, SystemScore
from smt.report.page import write_report

__all__ = ["Comparison", "Difference", "SystemScore", "write_report"]
