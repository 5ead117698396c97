"""Which addresses are admitted, as a pure function: nothing here makes a connection."""

import pytest

from callbacks.networks import WORDS, Networks, real_address

KINDS = {
    "public": "1.1.1.1 172.15.255.255 172.32.0.0 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101",
    "private": "10.0.0.0 172.16.0.1 172.31.255.255 192.168.1.1 fc00::1 fdff::1 "
    "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
    "loopback": "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1 2002:7f00:1::",
    # Link-local and metadata, plain and wrapped; then unspecified, shared, multicast and reserved.
    None: "169.254.169.254 169.254.170.2 fe80::1 fe80::1%eth0 100.100.100.200 168.63.129.16 192.0.0.192 "
    "fd00:ec2::254 fd20:ce::254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe:: ::a9fe:a9fe "
    "64:ff9b:1::a9fe:a9fe 0.0.0.0 :: 0.1.2.3 100.64.0.1 224.0.0.1 ff02::1 255.255.255.255 240.0.0.1 "
    "198.18.0.1 192.0.2.1 2001:db8::1 fec0::1 2001::1",
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_address_is_admitted_by_its_own_word_and_no_other(kind):
    for text in KINDS[kind].split():
        admitting = [word for word in WORDS if Networks.parse(word).admit(real_address(text))]
        assert admitting == ([kind] if kind else []), text


def test_a_range_admits_exactly_its_addresses():
    networks = Networks.parse(" Public, 10.1.0.0/16  100.64.0.1,\nFD00:1::/32,")
    for text in ("1.1.1.1", "10.1.255.255", "::ffff:10.1.0.1", "100.64.0.1", "fd00:1::5"):
        assert networks.admit(real_address(text))
    for text in ("10.2.0.0", "100.64.0.2", "fd00:2::5", "127.0.0.1"):
        assert not networks.admit(real_address(text))


def test_no_range_admits_the_unspecified_address():
    for text in ("0.0.0.0", "::", "::ffff:0.0.0.0"):
        assert not Networks.parse("0.0.0.0/0,::/0").admit(real_address(text))


@pytest.mark.parametrize("text", ["all", "10.0.0.1/8", "10.0.0.0/33", "example.test", ","])
def test_a_list_that_is_not_clear_is_refused(text):
    with pytest.raises(ValueError):
        Networks.parse(text)
