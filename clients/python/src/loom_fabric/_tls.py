"""Trusts a server as the `loom` command does: by an authority, or by its own certificate, byte for byte."""

import re
import ssl
from http.client import HTTPSConnection
from pathlib import Path

from ._errors import InvalidSetting

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


class Trust:
    def __init__(self, ca_cert: str | None) -> None:
        try:
            self.by_authority = ssl.create_default_context(cafile=ca_cert)
            text = Path(ca_cert).read_text(errors="replace") if ca_cert else ""
        except OSError as error:
            raise InvalidSetting(f"{ca_cert}: {error.strerror}") from None
        self.pinned = [ssl.PEM_cert_to_DER_cert(it) for it in _CERTIFICATE.findall(text)]
        self.unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.unchecked.check_hostname, self.unchecked.verify_mode = False, ssl.CERT_NONE


class SecureConnection(HTTPSConnection):
    def __init__(self, host: str, trust: Trust) -> None:
        super().__init__(host, context=trust.by_authority)
        self._trust = trust

    def connect(self) -> None:
        try:
            super().connect()
        except ssl.SSLCertVerificationError:
            if not self._trust.pinned:
                raise
            other = HTTPSConnection(
                self.host, self.port, timeout=self.timeout, context=self._trust.unchecked
            )
            other.connect()
            if other.sock.getpeercert(binary_form=True) not in self._trust.pinned:
                other.close()
                raise
            self.sock = other.sock
