"""The search for a schedule of faults that breaks a client."""

from opsim.explore.api import explore
from opsim.explore.report import Finding, Report
from opsim.explore.runs import ExploreError

__all__ = ["ExploreError", "Finding", "Report", "explore"]
