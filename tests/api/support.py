from tests.stepping import URL

TIMER = {"schedule": {"after": "15m"}, "target": {"url": URL}}


def timer(**fields):
    return {**TIMER, **fields}


def target(**fields):
    return timer(target={"url": URL, **fields})


def refusal(response, status=400):
    """The one error's attr and detail."""
    assert response.status_code == status, response.content[:500]
    assert set(response.json()) == {"type", "errors"}
    [error] = response.json()["errors"]
    assert set(error) == {"code", "detail", "attr"}
    return error["attr"], error["detail"]


def names(api, path="/timers"):
    response = api.get(path)
    assert response.status_code == 200, response.json()
    return [each["name"] for each in response.json()["results"]]


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value
