from collections import Counter

from monitoring.alerts import sender


def test_apps_share_the_places_equally_and_leave_some_free(db, monkeypatch):
    monkeypatch.setattr(sender, "MOST_UNDER_WAY", 9)
    waiting = {f"json://hook{app}-{n}/": app for app in (1, 2, None) for n in range(10 if app else 1)}

    chosen = sender.Sender().whose_turn(waiting, 0)

    assert Counter(map(waiting.get, chosen)) == {1: 3, 2: 2, None: 1}
