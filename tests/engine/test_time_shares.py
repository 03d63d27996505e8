from fuzzproto.engine.time_shares import TimeShares, Way


def after_rounds(shared_seconds, logins_per_shared):
    shares = TimeShares()
    for _ in range(100):
        shares.charge(Way.TRANSACTION, shared_seconds)
        for _ in range(logins_per_shared):
            shares.charge(Way.OWN_CONNECTION, 0.01, has_connected=True)
    return shares


def test_costly_logins_wait_for_their_turn_even_if_most_cases_are_such():
    assert not after_rounds(0.0005, logins_per_shared=3).may_end_connection


def test_logins_that_cost_little_more_than_other_cases_never_wait():
    assert after_rounds(0.005, logins_per_shared=3).may_end_connection
