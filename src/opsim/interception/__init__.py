"""Redirects a program's calls to real hosts to the stand-ins, and refuses its other calls."""

from opsim.interception.environment import check_command, child_environment, intercepting_here
from opsim.interception.hosts import WEB_PORTS, Hosts, Pattern, host_of, is_loopback, is_nearby
from opsim.interception.outside import ASKED, Outside, real_url
from opsim.interception.proxy import Proxy, Refusals

__all__ = [
    "ASKED",
    "WEB_PORTS",
    "Hosts",
    "Outside",
    "Pattern",
    "Proxy",
    "Refusals",
    "check_command",
    "child_environment",
    "host_of",
    "intercepting_here",
    "is_loopback",
    "is_nearby",
    "real_url",
]
