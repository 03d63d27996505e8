"""Turns a message from the wire into its plain form, and back.

The plain form is the same BER, with the scoped PDU decrypted. In the place of the signature and of the salt stand the
names of their algorithms, so that a session says how it is to be sent.
"""

from typing import NamedTuple

from .algorithms import AUTH_PROTOCOLS, PRIV_PROTOCOLS, AuthProtocol, PrivProtocol, aes
from .message import AUTH, PRIV, UsmMessage, read_pdu

NOT_VERIFIED, NOT_DECRYPTED = b"not verified", b"not decrypted"  # in the place of an algorithm's name


class UsmPasswords(NamedTuple):
    auth: bytes
    privacy: bytes


class OpenedMessage(NamedTuple):
    plain: bytes
    is_verified: bool = True
    is_decrypted: bool = True


def opened(message: UsmMessage, passwords: UsmPasswords) -> OpenedMessage:
    """A message does not say which algorithms it uses, so each is tried."""
    data = message.data
    if not message.flags & AUTH:
        return OpenedMessage(data)
    size = len(data[message.signature])
    fitting = [name for name, protocol in AUTH_PROTOCOLS.items() if protocol.signature_size == size]
    verified = [name for name in fitting if _verifies(message, AUTH_PROTOCOLS[name], passwords.auth)]
    auth_names, salt, pdu = verified or fitting, data[message.salt], data[message.scoped_pdu]
    if not message.flags & PRIV:
        return OpenedMessage(message.rebuilt(auth_names[0], salt, pdu) if auth_names else data, bool(verified))
    for auth_name in auth_names if passwords.privacy else ():
        for priv_name, protocol in PRIV_PROTOCOLS.items():
            key = protocol.key(AUTH_PROTOCOLS[auth_name].hash_name, passwords.privacy, data[message.engine_id])
            plain = aes(key, message.clock, salt).decryptor().update(pdu)
            if read_pdu(plain):
                return OpenedMessage(message.rebuilt(auth_name, priv_name, plain), bool(verified))
    auth_name = verified[0] if verified else NOT_VERIFIED
    return OpenedMessage(message.rebuilt(auth_name, NOT_DECRYPTED, pdu), bool(verified), is_decrypted=False)


def encrypted(message: UsmMessage, auth: AuthProtocol, priv: PrivProtocol, password: bytes, engine_id: bytes) -> bytes:
    """No size changes, so a length that was made wrong on purpose stays just as wrong."""
    cipher = aes(priv.key(auth.hash_name, password, engine_id), message.clock, message.data[message.salt])
    return message.with_field(message.scoped_pdu, cipher.encryptor().update(message.data[message.scoped_pdu]))


def signed(message: UsmMessage, auth: AuthProtocol, password: bytes, engine_id: bytes) -> bytes:
    """Fills in a signature that is all zeros, even if its size is mutated. Any other mutation of it stays."""
    blank = message.data[message.signature]
    if blank.strip(b"\0"):
        return message.data
    signature = auth.signature(password, engine_id, message.data)
    return message.with_field(message.signature, signature[: len(blank)].ljust(len(blank), b"\0"))


def _verifies(message: UsmMessage, auth: AuthProtocol, password: bytes) -> bool:
    if not password:
        return False
    blank = message.with_field(message.signature, bytes(auth.signature_size))
    return auth.signature(password, message.data[message.engine_id], blank).startswith(message.data[message.signature])
