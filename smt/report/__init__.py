"""A comparison of systems: a table for the terminal, and one self-contained HTML page."""

from smt.report.content import Comparison, Difference, SystemScore
from smt.report.page import write_report

__all__ = ["Comparison", "Difference", "SystemScore", "write_report"]
