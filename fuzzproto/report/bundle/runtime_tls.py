"""TLS for either role. Standalone scripts embed this file too."""

import ssl

LEGACY_SERVER_CONNECT = 0x4


def tls_context(role: int, certificate: str | None, alpn: str) -> ssl.SSLContext:
    """Accepts any certificate and cipher: the peer is under test, and is often self-signed or old."""
    context = ssl.SSLContext(role)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.options |= LEGACY_SERVER_CONNECT
    context.set_ciphers("ALL:!aNULL:@SECLEVEL=0")
    context.set_alpn_protocols([name for name in alpn.split(",") if name])
    if certificate:
        context.load_cert_chain(certificate)
    return context
