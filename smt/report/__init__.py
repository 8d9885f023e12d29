"""A comparison of systems: a table for the terminal, and one self-contained HTML page."""

from smt.report.content import Change, Report, Row
from smt.report.page import require_libraries, write_report

__all__ = ["Change", "Report", "Row", "require_libraries", "write_report"]
