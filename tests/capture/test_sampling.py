from fuzzproto.api.sampling import MOST_FLOWS, sample
from fuzzproto.session.model import Side
from helpers import flow


def test_a_few_of_each_shape_are_kept_however_rare():
    flows = [flow(b">USER user%d\r\n" % number, b"<331 ok\r\n", b">GET %d\r\n" % number) for number in range(5000)]
    flows[4000] = flow(b">USER user7\r\n", b"<331 ok\r\n", b">DELETE 7\r\n")
    assert sample(flows, Side.CLIENT) == [0, 1, 2, 4000]


def test_a_rare_command_comes_before_more_arguments():
    names = (bytes(103 + int(digit) for digit in str(number)) for number in range(1000))
    flows = [*(flow(b">GET /%s HTTP/1.1\r\n\r\n" % name) for name in names), flow(b">PUT / HTTP/1.1\r\n\r\n")]
    kept = sample(flows, Side.CLIENT)
    assert len(kept) == MOST_FLOWS and kept[-1] == 1000
