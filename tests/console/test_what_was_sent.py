"""An execution's page says what was sent and why, and a retry says what would differ."""

import html
import re
import subprocess

from tests.console.support import press, words
from tests.stepping import ERROR, URL

NOW, ONCE = {"after": 0}, {"max_attempts": 1}


def page_of(person, api, name):
    return person.get(f"timers/execution/{api.executions(f'timer={name}')[0]['id']}/")


def test_the_curl_command_repeats_the_call_without_secrets(api, service, operator, receiver, tmp_path):
    body = "@file 'a' \"b\" $(touch made) `touch made` <b>\n名"
    target = {"url": f"{receiver.url}/$HOME&b", "headers": {"X-Key": "hunter22"}, "body": body}
    api.set("pay", NOW, target=target)
    service.fire()

    page = page_of(operator, api, "pay")
    assert "hunter22" not in page.text
    assert "<b>\n" not in page.text
    command = html.unescape(re.search(r"<pre>(curl .*?)</pre>", page.text, re.DOTALL)[1])
    subprocess.run(["bash", "-c", command], cwd=tmp_path, check=True, capture_output=True, timeout=20)
    [call] = receiver.calls
    assert (call.path, call.body, call.headers["x-key"]) == ("/$HOME&b", body.encode(), "********")
    assert not list(tmp_path.iterdir())


def test_a_follow_up_and_its_cause_link_to_each_other(api, service, operator):
    api.set("alarm", {"manual": True})
    api.set("pay", NOW, retry=ONCE, on_failure="alarm")
    service.fire(ERROR)
    service.fire()
    for own, other, label in (("pay", "alarm", "Followed by"), ("alarm", "pay", "Caused by")):
        page = page_of(operator, api, own)
        assert f"{label}{other}" in words(page)
        assert f'/{api.executions(f"timer={other}")[0]["id"]}/"' in page.text


def test_the_question_before_a_retry_shows_what_has_changed(api, service, operator):
    api.set("pay", NOW, retry=ONCE, target={"url": URL, "json": {"amount": 100}})
    service.fire(ERROR)
    service.clock.advance("1m")
    question = press(operator, page_of(operator, api, "pay"), "retry")
    assert "has changed" not in words(question)

    api.patch("/timers/pay", {"target": {"url": URL, "json": {"amount": 250}}})
    assert "json.amount: 100 → 250" in words(press(operator, question, "confirmed"))
    assert api.states() == ["failed"]
