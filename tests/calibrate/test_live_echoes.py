"""What varies between replies shows which bytes are to be echoed, whatever inference made of them."""

import pytest

from fuzzproto.infer.echo_tokens import force_echoes
from fuzzproto.infer.live_echoes import changed_ranges, changing_values
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.make_locator import locator_of
from fuzzproto.session.render import FlatMessage
from helpers import yaml_session


def request_after(reply, request, samples, live):
    """What is sent after the `live` reply, once the `samples` have been seen."""
    legs = yaml_session(("server", reply), ("client", request)).legs
    flats = list(map(FlatMessage, legs))
    changed = changed_ranges(flats[0].recorded, list(map(bytes.fromhex, samples)))
    value = next(changing_values(flats, 0, flats[0].layers[WHOLE_LEG], changed, [1]))
    source, ours = map(FlatMessage, force_echoes(legs, value.uses))
    found = {echo: locator_of(source, echo.token).find(bytes.fromhex(live)) for _, echo in ours.echoes}
    return ours.render(echoed=found).hex(" ")


def test_a_cookie_that_was_read_as_a_length_and_a_value_is_echoed_whole():
    reply = "{blob: 81 e4}, {length: 0, as: u8}, {id: 0, blob: b1 27 5a 90 d3 6c}"
    request = "{blob: 02 e4}, {length: 1, as: u8}, {id: 1, echo: leg 1 token 0, hex: b1 27 5a 90 d3 6c}, {string: go}"
    samples = ["81 3b 06 11 22 33 44 55 66", "81 c7 f9 aa bb cc dd ee ff"]
    assert request_after(reply, request, samples, "81 01 02 03 04 05 06 07 08") == "02 01 02 03 04 05 06 07 08 67 6f"


def test_a_ticket_that_was_echoed_one_byte_off_is_put_right():
    reply, request = (
        "{blob: 81 03}, {id: 0, blob: b1 27 5a 01}",
        "{blob: 02 03}, {echo: leg 1 token 0, hex: b1 27 5a 01}",
    )
    assert request_after(reply, request, ["81 9d 11 22 33 01"], "81 aa bb cc dd 01") == "02 aa bb cc dd 01"


@pytest.mark.parametrize("order", ["big", "little"])
def test_an_id_is_echoed_with_the_bytes_that_have_not_changed_yet(order):
    def reply(number):
        return (b"\x81\xf1" + number.to_bytes(4, order) + b"\xf2").hex(" ")

    request = f"{{blob: '02 e1 e2 {(5).to_bytes(4, order).hex()} e3'}}"
    sent = request_after(f"{{blob: '{reply(5)}'}}", request, [reply(1), reply(2)], reply(0x01020304))
    assert sent == f"02 e1 e2 {(0x01020304).to_bytes(4, order).hex(' ')} e3"
