from tests.api.test_bounded_replies import failed_often
from tests.console.support import words


def test_the_page_of_an_execution_with_large_attempts_is_bounded(api, service, operator):
    page = operator.get(f"timers/execution/{failed_often(api, service, 40, url_length=2000)}/")

    assert [attempt.number for attempt in page.context["attempts"]] == list(range(40, 19, -1))
    assert "Only the latest attempts are shown." in words(page)
