"""A double that people watch: its ports, log, metrics, admin API and console."""

from opsim.server.admin import Admin
from opsim.server.process import Ports, admin_token, run_until_stopped
from opsim.wire.http import record_effect

__all__ = ["Admin", "Ports", "admin_token", "record_effect", "run_until_stopped"]
