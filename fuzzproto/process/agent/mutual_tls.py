"""Turns a shared secret into mutual TLS.

Both ends derive the same two certificates from it, one for each role, and each trusts only the other's.
"""

import ssl
import tempfile
from datetime import datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

_PEM = serialization.Encoding.PEM


class _Identity(NamedTuple):
    certificate: bytes
    key: bytes


def context_for(secret: str, is_agent: bool) -> ssl.SSLContext:
    # Anyone who connects sees the agent's certificate, and can try secrets against it. scrypt makes that slow.
    seeds = Scrypt(b"fuzzproto agent 1", 64, n=2**15, r=8, p=1).derive(secret.encode(errors="surrogateescape"))
    agent, fuzzer = _identity("agent", seeds[:32]), _identity("fuzzer", seeds[32:])
    own, other = (agent, fuzzer) if is_agent else (fuzzer, agent)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_agent else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=other.certificate.decode())
    with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads keys only from files
        file.write(own.certificate + own.key)
        context.load_cert_chain(file.name)
    return context


def _identity(role: str, seed: bytes) -> _Identity:
    key = Ed25519PrivateKey.from_private_bytes(seed)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"fuzzproto {role}")])
    # Valid at any date, since a device's clock is often wrong.
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(1970, 1, 1), datetime(9999, 12, 31))
    pem = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return _Identity(builder.sign(key, None).public_bytes(_PEM), pem)
