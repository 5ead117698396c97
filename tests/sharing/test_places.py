from timers.sharing import Places


def test_a_lone_owner_gets_half_and_a_newcomer_does_not_wait():
    places = Places(8)

    assert [places.ask("large", n) for n in range(6)] == [True] * 4 + [False] * 2
    assert places.ask("small", 0)
    assert (places.leave("small"), places.leave("large"), places.leave("large")) == ([], [4], [5])


def test_owners_take_turns_and_one_that_gave_up_is_passed_over():
    places, served = Places(2), ["a0"]
    for waiter in ("a0", "a1", "a2", "a3", "b1", "b2", "c1"):
        places.ask(waiter[0], waiter)

    assert places.withdraw("c", "c1") and not places.withdraw("a", "a0")
    while following := places.leave(served[-1][0]):
        served += following

    assert (served, places.taken) == (["a0", "a1", "b1", "a2", "b2", "a3"], 0)
