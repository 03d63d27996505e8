"""Self-signed certificates, for when we are a TLS server and the user has given none."""

from datetime import UTC, datetime, timedelta
from functools import cache


@cache
def self_signed() -> tuple[bytes, ...]:
    """Each is a certificate with its key, in PEM. There are two, since some clients have suites for RSA alone."""
    from cryptography import x509  # it takes a while to import
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])

    def with_key(key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey) -> bytes:
        builder = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(365)
        )
        certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
        return certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    return with_key(rsa.generate_private_key(65537, 2048)), with_key(ec.generate_private_key(ec.SECP256R1()))
