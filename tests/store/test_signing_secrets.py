import pytest

from timers.store.accounts import apps


@pytest.mark.parametrize("change", [apps.start_rotation, apps.finish_rotation, apps.cancel_rotation])
def test_a_call_that_was_read_ahead_is_not_signed_as_it_was_then(api, clock, service, change):
    if change is not apps.start_rotation:
        apps.start_rotation(api.actor)
    api.set("due", {"after": 0})
    read_before = service.read_ahead()

    change(api.actor)

    api.actor.app.refresh_from_db()
    assert len(read_before) == 1 and service.claim_as_read(read_before) == []
    assert [list(each.signing_secrets) for each in service.claim()] == [apps.signing_secrets(api.actor.app)]
