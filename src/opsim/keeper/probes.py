"""Asking whether a service is up. The landlord does it for one that is in a room."""

import contextlib

_PROBE_TIMEOUT_S = 5


def status_at(url: str, _written: object = None) -> int:
    """The HTTP status that a GET returns, or 0 if there is no reply."""
    import http.client  # late, since every keeper loads this module
    import ssl
    import urllib.request

    # This only asks whether it is up, and a service under test seldom has a trusted certificate.
    any_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    any_certificate.check_hostname, any_certificate.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.OpenerDirector()  # with no proxy, and no redirects
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=any_certificate))
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        opener.open(url if "://" in url else f"http://{url}", timeout=_PROBE_TIMEOUT_S) as reply,
    ):
        return int(reply.status)
    return 0
