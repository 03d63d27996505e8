from functools import partial

from fuzzproto.analyze.analysis import analyze
from fuzzproto.analyze.selection import TransactionFilter
from fuzzproto.analyze.transactions import Transaction, TransactionDetails, TransactionSource
from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Side, TransportType


def test_the_sample_is_read_in_the_order_in_which_it_is_stored():
    read = []

    def details(number):
        read.append(number)
        return TransactionDetails(str(number), "", [], [], "", "", None, False)

    transactions = (Transaction(number, Outcome.SUCCEEDED, partial(details, number)) for number in range(1000))
    source = TransactionSource(transactions, TransportType.TCP, 0, Side.CLIENT, None, is_capture=False)
    analyze(source, TransactionFilter(), largest_sample=50)
    assert len(read) == 50 and read == sorted(read) and read[-1] > 500
