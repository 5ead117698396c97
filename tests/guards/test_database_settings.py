"""XTIMER_DATABASES and XTIMER_BROKERS, as people type them."""

import ssl

import pytest
from django.core.exceptions import ImproperlyConfigured
from kombu.utils.url import parse_url

from xtimer_project import environment

EAST, WEST = "redis://:hunter22@east/0?ssl_cert_reqs=none", "sentinel://one:26379/0;sentinel://two:26379/0"


@pytest.fixture
def read(monkeypatch):
    def read(text):
        monkeypatch.setenv("XTIMER_BROKERS", text)
        return environment.by_name("BROKERS", environment.broker_url, "redis://host")

    return read


@pytest.mark.parametrize(
    "text", ["east={} west={}", " EAST = {},West={}, ", "east={};\r\n\r\n\twest={}\r\n", "east={}, west= {}"]
)
def test_every_spelling_gives_the_same(read, text):
    assert read(text.format(EAST, WEST)) == {"east": EAST, "west": WEST}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{0}", "is not valid"),
        ("east={0} {0}", "is not valid"),
        ("east={0} west=", "is not valid"),
        ("东={0}", "is not valid"),
        ("east={0} East={0}", "the name 'east' twice"),
        ("default={0}", "which is XTIMER_BROKER_URL"),
    ],
)
def test_a_mistake_is_named_without_the_url(read, text, cause):
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        read(text.format(EAST))
    assert "hunter22" not in str(refusal.value)


def test_two_names_for_one_url_are_refused():
    same = {"HOST": "db", "PORT": 3306, "NAME": "xtimer"}
    with pytest.raises(ImproperlyConfigured, match="'default' and 'east' are one database"):
        environment.check_databases({"default": same, "east": {**same, "HOST": "DB"}}, {})


def test_a_broker_needs_its_database():
    with pytest.raises(ImproperlyConfigured, match="XTIMER_BROKERS names 'east'"):
        environment.check_databases({"default": {"NAME": "xtimer"}}, {"east": EAST})


def test_a_public_url_with_a_path_is_refused():
    assert environment.root_address("https://timers.test/") == "https://timers.test"
    with pytest.raises(ImproperlyConfigured, match="has a path"):
        environment.root_address("https://company.test/timers")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://cache/0?protocol=2", "'protocol'"),
        ("redis://cache?db=3", "'db'"),
        ("redis://cache?socket_timeout=", "'socket_timeout'"),
        ("rediss://cache?ssl=true", "'ssl'"),
        ("rediss://cache?ssl_ca=ca.pem", "'ssl_ca'"),
        ("sentinel://one/0;sentinel://two/0?master_name=main", "'master_name'"),
        ("rediss://cache?ssl_cert_reqs=yes", "'ssl_cert_reqs'"),
        ("rediss://cache?ssl_check_hostname=0", "'ssl_check_hostname'"),
        ("rediss://cache?ssl_ca_certs=/no/such.pem", "'ssl_ca_certs'"),
        ("redis://user:12?hunter22=x@cache", "is not valid"),
    ],
)
def test_a_broker_option_that_would_not_work_is_named(read, url, cause):
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        read(f"east={url}")
    assert "hunter22" not in str(refusal.value)


def test_each_of_several_tls_brokers_is_verified():
    urls = environment.broker_url("rediss://:ssl_cert_reqs@one/0;rediss://two/0?ssl_check_hostname=true")

    assert [parse_url(url)["ssl"]["ssl_cert_reqs"] for url in urls.split(";")] == [ssl.CERT_REQUIRED] * 2
