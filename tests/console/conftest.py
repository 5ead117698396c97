import pytest

from tests.console.support import Person


@pytest.fixture
def operator(api):
    return Person("olga", "operator", api.app)


@pytest.fixture
def superuser(db):
    return Person("root", "superuser")
