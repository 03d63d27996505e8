from fakes import FakeClock
from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.triage_budget import TriageBudget


def test_triage_gets_a_quarter_of_the_run_and_then_some_time_after_it():
    time = FakeClock()
    clock = RunClock(lambda: False, time)
    clock.start(100)
    budget, spent = TriageBudget(clock, 100), []
    for _ in range(5):
        started = time.now
        with budget.spending():
            while not budget.out_of_time():
                time.now += 0.01
        spent.append(time.now - started)
    assert 12 < spent[0] < 13 and sum(spent) < 25 and budget.has_cut_short and not budget.out_of_time()
    time.now = clock.deadline + 1
    with budget.spending():
        time.now += 20
        assert not budget.out_of_time()


def test_reducing_after_the_run_gets_only_what_is_left_of_the_quarter():
    time = FakeClock()
    clock = RunClock(lambda: False, time)
    clock.start(80)
    budget = TriageBudget(clock, 80)
    with budget.spending():
        time.now += 8
    budget.start_last_reductions()
    time.now = clock.deadline + 11.9
    assert not budget.out_of_time()
    time.now += 0.2
    assert budget.out_of_time()
