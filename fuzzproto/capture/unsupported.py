"""Names the traffic that cannot be played."""

_LINKS = {
    "Bluetooth": (187, 201, 251, 254, 255, 256, 272),
    "CAN": (190, 227),
    "D-Bus": (231,),
    "FDDI": (10,),
    "Frame Relay": (107,),
    "I2C": (209,),
    "IEEE 802.15.4": (191, 195, 215, 230, 283),
    "LoRa": (270,),
    "MTP": (139, 140, 141),
    "netlink": (253,),
    "pflog": (117,),
    "SCTP": (248,),
    "SLIP": (8,),
    "Token Ring": (6,),
    "USB": (186, 189, 220, 249, 266, 288, 293, 294, 295),
}
_LINK_NAMES = {number: name for name, numbers in _LINKS.items() for number in numbers}
_COOKED_DEVICES = {280: "CAN", 804: "IEEE 802.15.4", 824: "netlink"}  # by ARPHRD_ value

# A recording of these cannot be replayed packet by packet, because each connection has numbers or keys of its own.
IP_PROTOCOLS = {
    33: "DCCP is not supported",
    50: "ESP (IPsec) is not supported; record inside the tunnel",
    132: "SCTP is not supported",
}
ENCRYPTED_WIRELESS = "the 802.11 traffic is encrypted; record on one of the two hosts instead"


def link_reason(link_type: int) -> str:
    name = _LINK_NAMES.get(link_type)
    return f"{name} (link type {link_type}) is not supported" if name else f"link type {link_type} is not supported"


def cooked_reason(link_type: int, frame: bytes) -> str:
    """For a frame without IP in a Linux cooked capture."""
    if name := _COOKED_DEVICES.get(int.from_bytes(frame[2:4] if link_type == 113 else frame[8:10])):
        return f"{name} is not supported"
    return "frames without IP have no destination address in a capture on 'any'; record on their own interface"
