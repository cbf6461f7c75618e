"""A certificate authority for this process. Its key stays in memory, and no system trusts it."""

import contextlib
import functools
import re
import ssl
import tempfile
import threading
import warnings
from pathlib import Path

import certifi

from opsim.scratch import scratch_folder

_DEBIANS_ROOTS = "/usr/share/ca-certificates/mozilla"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


class Authority:
    """Caches each certificate and file, since the explorer needs them for hundreds of runs."""

    def __init__(self) -> None:
        import trustme

        self._ca = trustme.CA(organization_name="opsim")
        self._folder = scratch_folder()
        self.file = self._write(self._ca.cert_pem.bytes(), ".pem")
        """The path of a PEM file that holds only the authority's certificate."""
        self.context_for = functools.lru_cache(maxsize=1024)(self._context_for)
        self.bundle_with = functools.cache(self._bundle_with)
        self.private_bundle_with = functools.cache(self._private_bundle_with)
        self.java_store_with = functools.cache(self._java_store_with)

    def _context_for(self, host: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(host).configure_cert(context)
        return context

    def _bundle_with(self, other_bundle: str | None) -> str:
        """Write a bundle of our certificate and another bundle's, which passed hosts need."""
        return self._write(self._ca.cert_pem.bytes() + _read_or_empty(other_bundle), ".pem")

    def _private_bundle_with(self, other_bundle: str | None) -> str:
        """Likewise, but without the public roots. The others may be for the user's own services."""
        sources = certifi.where(), *map(str, Path(_DEBIANS_ROOTS).glob("*.crt"))
        public = _CERTIFICATE.findall(b"".join(map(_read_or_empty, sources)))
        given = _CERTIFICATE.findall(_read_or_empty(other_bundle))
        known = {b"".join(each.split()) for each in public}
        private = (each + b"\n" for each in given if b"".join(each.split()) not in known)
        return self._write(self._ca.cert_pem.bytes() + b"".join(private), ".pem")

    def _java_store_with(self, bundle: str, store: str | None, password: str) -> str:
        """Write a Java trust store with the certificates of a bundle and of the user's store."""
        from cryptography import x509
        from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

        certificates = []
        # System bundles hold old roots that `cryptography` warns about or rejects.
        with warnings.catch_warnings(action="ignore"):
            for text in _CERTIFICATE.findall(_read_or_empty(bundle)):
                with contextlib.suppress(ValueError, x509.InvalidVersion):
                    certificates.append(x509.load_pem_x509_certificate(text))
            with contextlib.suppress(ValueError):
                *_, own = pkcs12.load_key_and_certificates(_read_or_empty(store), password.encode())
                certificates += own
        entries = [pkcs12.PKCS12Certificate(c, b"%d" % n) for n, c in enumerate(certificates)]
        return self._write(pkcs12.serialize_java_truststore(entries, NoEncryption()), ".p12")

    def _write(self, content: bytes, suffix: str) -> str:
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=suffix, delete=False) as file:
            file.write(content)
        Path(file.name).chmod(0o644)  # nothing here is secret
        return file.name


def _read_or_empty(path: str | None) -> bytes:
    with contextlib.suppress(OSError):
        return Path(path).read_bytes() if path else b""
    return b""


_authority = functools.cache(Authority)
_lock = threading.Lock()


def get_authority() -> Authority:
    with _lock:
        return _authority()
