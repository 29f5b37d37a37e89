"""Runs the app's server in a process of its own."""

import ipaddress

FILES_VARIABLE = "MERGESCOPE_FILES"
SERVE_VARIABLE = "MERGESCOPE_SERVE"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
