"""Which addresses XTIMER_CALLBACK_NETWORKS admits. Pure: no connection is made here."""

from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address

WORDS = ("public", "private", "loopback")
PRIVATE = [ip_network(n) for n in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")]
# Cloud metadata services outside the link-local ranges: Alibaba, Azure, Oracle, AWS and Google.
METADATA = [
    ip_network(n)
    for n in ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254")
]
NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")


@lru_cache(maxsize=1000)
def real_address(text: str) -> Address:
    """An IPv4 address that is wrapped in an IPv6 one is judged as itself."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address):
        if address in NAT64:
            return IPv4Address(int(address) & 0xFFFFFFFF)
        return address.ipv4_mapped or address.sixtofour or address
    return address


@lru_cache(maxsize=1000)
def word_for(address: Address) -> str | None:
    if address.is_link_local or address.is_multicast or any(address in network for network in METADATA):
        return None
    if address.is_loopback:
        return "loopback"
    if any(address in network for network in PRIVATE):
        return "private"
    return "public" if address.is_global and (address.version == 4 or address in GLOBAL_UNICAST) else None


@dataclass(frozen=True)
class Networks:
    words: frozenset[str]
    ranges: tuple[IPv4Network | IPv6Network, ...]

    @classmethod
    def parse(cls, text: str) -> "Networks":
        """Raises ValueError."""
        items = text.lower().replace(",", " ").split()
        if not items:
            raise ValueError("no network")
        ranges = tuple(ip_network(item) for item in items if item not in WORDS)
        return cls(frozenset(items).intersection(WORDS), ranges)

    def admit(self, address: Address) -> bool:
        if address.is_unspecified:  # 0.0.0.0 would reach this machine
            return False
        return word_for(address) in self.words or any(address in network for network in self.ranges)
