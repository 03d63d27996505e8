"""The cipher suites that can be decrypted. The key exchange does not matter, since a key log holds its result.

The table is written out because `ssl` lists only the suites that the local OpenSSL was built with.
"""

from typing import Literal, NamedTuple


class CipherSuite(NamedTuple):
    mode: Literal["gcm", "ccm", "ccm8", "chacha20", "cbc"]
    key_size: int
    prf_hash: str = "sha256"
    mac_hash: str = ""


_NUMBERS = {
    CipherSuite("gcm", 16): "009c 009e 00a0 00a2 00a4 00a6 00a8 00aa 00ac 1301 c02b c02d c02f c031 d001",
    CipherSuite("gcm", 32, "sha384"): "009d 009f 00a1 00a3 00a5 00a7 00a9 00ab 00ad 1302 c02c c02e c030 c032 d002",
    CipherSuite("ccm", 16): "1304 c09c c09e c0a4 c0a6 c0ac d005",
    CipherSuite("ccm", 32): "c09d c09f c0a5 c0a7 c0ad",
    CipherSuite("ccm8", 16): "1305 c0a0 c0a2 c0a8 c0aa c0ae d003",
    CipherSuite("ccm8", 32): "c0a1 c0a3 c0a9 c0ab c0af",
    CipherSuite("chacha20", 32): "1303 cca8 cca9 ccaa ccab ccac ccad ccae",
    CipherSuite("cbc", 16, "sha256", "sha1"): (
        "002f 0030 0031 0032 0033 0034 008c 0090 0094 c004 c009 c00e c013 c018 c01d c01e c01f c035"
    ),
    CipherSuite("cbc", 32, "sha256", "sha1"): (
        "0035 0036 0037 0038 0039 003a 008d 0091 0095 c005 c00a c00f c014 c019 c020 c021 c022 c036"
    ),
    CipherSuite("cbc", 16, "sha256", "sha256"): "003c 003e 003f 0040 0067 006c 00ae 00b2 00b6 c023 c025 c027 c029 c037",
    CipherSuite("cbc", 32, "sha256", "sha256"): "003d 0068 0069 006a 006b 006d",
    CipherSuite("cbc", 32, "sha384", "sha384"): "00af 00b3 00b7 c024 c026 c028 c02a c038",
}
SUITES = {int(number, 16): suite for suite, numbers in _NUMBERS.items() for number in numbers.split()}
