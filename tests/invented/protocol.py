"""Draws a protocol from a seed, with one recorded conversation and the place of a planted bug."""

from contextlib import suppress
from random import Random

from invented.bodies import CHAINS, MOST_VALUES, Chain, Offsets, Rest
from invented.codecs import ASCII_ENCODINGS, decode, draw_codecs, encode
from invented.documents import DOCUMENTS
from invented.features import among, draw_features
from invented.frames import Frame
from invented.lengths import Fixed, Nibble, Words, plain_length, prefixed, rich_length, take_prefixed
from invented.strict import Refused, after, need, padding
from invented.tickets import Tickets
from invented.values import draw_value

REQUESTS = 5
GROWTH = b"q7/Z!x 3&Kp(9w;Lm?2#Tb,8e^Hs*5[Dn=0u|Gy@"  # 40 bytes that neither compress nor encode well
ANSWERS = [b"welcome", b"done", b"stored", b"accepted", b"ok"]


class Protocol:
    """A payload is: [sequence] [ticket] body. The first reply issues the ticket, which may also be in the body.

    `recorded` has the values of each request, and `planted` is the request and the position of the value with the bug.
    """

    def __init__(self, seed, rich=False):
        self.seed, self.is_rich = seed, rich
        self.random = pick = Random(f"rich {seed}" if rich else seed)
        self.features = draw_features(pick) if rich else ()
        self.is_udp = pick.random() < 0.2
        self.sends_errors = pick.random() < 0.3
        *self.types, self.error_type = pick.sample(range(1, 128), REQUESTS + 1)
        while True:
            self._draw_layout(pick)
            self._draw_conversation(pick)
            with suppress(OverflowError):  # draw again unless every length has room
                for number, values in enumerate(self.recorded):
                    for position in range(len(values)):
                        self.request(number, self.tickets.recorded, self.grown(number, position))
                return

    def _draw_layout(self, pick):
        features = self.features
        self.order = order = pick.choice(["big", "big", "little"])
        self.sequence_size = pick.choice([0, 0, 0, 1, 2, 4])
        self.value_codecs, self.body_codecs = draw_codecs(pick, features, order)
        form = among(features, [*DOCUMENTS, "offsets"])
        form = form or pick.choice(CHAINS if "characters" in features else ("rest", *CHAINS))
        length, inner = plain_length(pick, order), Fixed(pick.choice([1, 1, 2, 2, 4]), order)
        lengths = [inner] * MOST_VALUES

        # An unusual length is that of the values, that of the frame, or both.
        is_inner = form in CHAINS and "characters" not in features and pick.random() < 0.6
        if name := among(features, ("bits", "bcd", "quic", "coap")):
            unusual = rich_length(pick, name, order)
            if is_inner and name == "coap":
                form, lengths = "strings", [Nibble(pick.randint(0, 12), 0) for _ in range(MOST_VALUES)]
            elif is_inner:
                inner, lengths = unusual, [unusual] * MOST_VALUES
                length = pick.choice([length, unusual])
            else:
                length = unusual

        # Either the values are whole words, as in Modbus, or a padded body also has a length in bytes, as in X11.
        self.value_unit, self.frame_unit, self.body_length = 1, 1, None
        if "words" in features and is_inner and not self.value_codecs:
            self.value_unit = pick.choice([2, 2, 4])
            lengths = [Words(inner, self.value_unit)] * MOST_VALUES
        elif "words" in features:
            self.frame_unit, self.body_length = pick.choice([2, 4, 4, 8]), Fixed(2, order)
            length = Words(Fixed(pick.choice([1, 2, 2, 4]), order), self.frame_unit)
        if "characters" in features:
            lengths = [Words(inner, 2)] * MOST_VALUES

        alignment = pick.choice([2, 4, 4, 4, 8]) if "padding" in features else 1
        if form in CHAINS:
            self.body, alignment = Chain(form, lengths, inner, alignment), 1
        elif form == "offsets":
            self.body, alignment = Offsets(pick, Fixed(pick.choice([2, 2, 4]), order), alignment), 1
        else:
            self.body = Rest() if form == "rest" else DOCUMENTS[form](pick)
        self.frame = Frame(pick, features, order, length, alignment)

        self.ticket_is_in_body = form in DOCUMENTS and pick.random() < 0.5
        self.tickets = Tickets(pick, must_be_text=self.ticket_is_in_body and form == "xml")
        self.ticket_size = len(self.tickets.recorded)
        self.ticket_is_in_body &= self.ticket_size > 0
        is_fixed = isinstance(self.frame.length, Fixed) and not (self.body_codecs or self.frame.block_size)
        self.offsets_count_header = form == "offsets" and is_fixed and pick.random() < 0.6

    def _draw_conversation(self, pick):
        self.recorded = [self.values() for _ in range(REQUESTS)]
        number = pick.randrange(1, REQUESTS)
        self.planted = number, pick.randrange(len(self.recorded[number]))

    def values(self):
        names = [codec.name for codec in self.value_codecs]
        must_be_text = any(name.startswith("utf16") for name in names) or (
            "xml" in self.features and not among(names, ASCII_ENCODINGS)
        )
        special = self.frame.stuffing.special if self.frame.stuffing else b""
        count = 1 if isinstance(self.body, Rest) else self.random.randint(1, 3)
        values = [draw_value(self.random, self.features, special, must_be_text) for _ in range(count)]
        return [self._whole_words(value) for value in values]

    def _whole_words(self, value):
        return value + b"." * (-len(value) % self.value_unit)

    def grown(self, number, position):
        """The recorded values of a request, with one of them 40 bytes longer."""
        return [value + GROWTH if at == position else value for at, value in enumerate(self.recorded[number])]

    def triggers_bug(self, number, values):
        recorded, position = self.recorded[number], self.planted[1]
        return (
            number == self.planted[0]
            and len(values) == len(recorded)
            and len(values[position]) >= len(recorded[position]) + len(GROWTH)
            and all(value == recorded[at] for at, value in enumerate(values) if at != position)
        )

    def conversation(self):
        """The recording. A request starts with >, and a reply with <."""
        ticket, turns = self.tickets.recorded, []
        for number, values in enumerate(self.recorded):
            turns += [b">" + self.request(number, ticket, values), b"<" + self.reply(number, ticket)]
        return turns

    def request(self, number, ticket, values):
        return self.frame.write(self.types[number], self.request_payload(number, ticket, values))

    def request_payload(self, number, ticket, values):
        return self._payload(self._sequence(number), ticket if number else b"", values)

    def reply(self, number, ticket):
        if number == 0 and isinstance(self.body, (Rest, Chain)) and self.frame_unit == 1:
            payload = b"\x01" + ticket
        elif number == 0:
            payload = self._payload(b"\x01", ticket, [self._whole_words(ANSWERS[0])])
        else:
            payload = self._payload(b"", b"", [self._whole_words(ANSWERS[number])])
        return self.frame.write(self.types[number] | 0x80, payload)

    def error(self):
        return self.frame.write(self.error_type | 0x80, self._payload(b"", b"", [b"not accepted"]))

    def _sequence(self, number):
        return (number + 1).to_bytes(self.sequence_size, self.order) if self.sequence_size else b""

    def _payload(self, start, ticket, values):
        items = [encode(self.value_codecs, value) for value in values]
        if self.ticket_is_in_body and ticket:
            items.insert(0, ticket)
        else:
            start += ticket
        body = encode(self.body_codecs, self._body_after(start).write(items))
        payload = start + (prefixed(self.body_length, body) if self.body_length else body)
        return payload + padding(len(payload), self.frame_unit)

    def _body_after(self, start):
        if self.offsets_count_header:
            self.body.base = len(self.frame.header(0, 0) + start)
        return self.body

    def _items(self, start, payload):
        body = after(start, payload)
        if self.body_length:
            body, rest = take_prefixed(self.body_length, body)
            need(rest == padding(len(payload) - len(rest), self.frame_unit))
        return self._body_after(start).read(decode(self.body_codecs, body))

    def parse(self, data, number, ticket):
        """Returns the values of request `number`, or raises Refused."""
        try:
            payload = self.frame.read(self.types[number], data)
            if number and self.ticket_is_in_body:
                echoed, *items = self._items(self._sequence(number), payload)
                need(echoed == ticket)
            else:
                items = self._items(self._sequence(number) + (ticket if number else b""), payload)
            need(items)
            return [decode(self.value_codecs, item) for item in items]
        except Exception as error:  # each library has exceptions of its own
            raise Refused from error

    def ticket_in(self, reply):
        payload = self.frame.read(self.types[0] | 0x80, reply)
        return self._items(b"\x01", payload)[0] if self.ticket_is_in_body else payload[1 : 1 + self.ticket_size]

    def describe(self):
        frame = self.frame
        parts = {
            "features": ",".join(self.features),
            "planted": f"request{self.planted[0] + 1}.value{self.planted[1] + 1}",
            "over": ("udp" if self.is_udp else "tcp") + (",errors" if self.sends_errors else ""),
            "order": self.order,
            "length": frame.length and frame.length.name,
            "body": ">".join(part.name for part in (self.body, *self.body_codecs)),
            "values": ">".join(codec.name for codec in self.value_codecs),
            "checksum": frame.checksum and frame.checksum.name,
            "ticket": self.tickets.name + (",in-body" if self.ticket_is_in_body else ""),
        }
        return " ".join(f"{key}={value}" for key, value in parts.items() if value)
