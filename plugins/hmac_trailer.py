"""Each message ends with the HMAC-SHA256 of all before it. The key is in FUZZPROTO_HMAC_KEY."""

import hmac

from fuzzproto import Outgoing, Plugin


class HmacTrailer(Plugin):
    computes = ("mac",)

    def fields(self, message: bytes) -> dict[str, slice]:
        return {"mac": slice(-32, None)}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        return hmac.digest(self.secret("HMAC_KEY"), leg.before("mac"), "sha256")
