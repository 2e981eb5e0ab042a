"""Where a member's pod may connect. A NetworkPolicy knows addresses, ports and namespaces, and no host names."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from touchstone.config.schema import Settings

Data = dict[str, object]

_HTTP, _HTTPS, _DNS = 80, 443, 53
# Link-local ranges, then the clouds' metadata services that lie outside them.
_CLOSED = ("169.254.0.0/16", "fe80::/10", "fd00:ec2::254/128", "100.100.100.200/32", "168.63.129.16/32")
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_KNOWN_PUBLIC = re.compile(r"(.+\.)?(github\.com|ghe\.com|anthropic\.com|openai\.com)")
_CLUSTER_SERVICE = re.compile(r"[a-z0-9.-]+\.([a-z0-9-]+)\.svc(?:\.cluster\.local)?")


def egress(settings: Settings) -> list[Data]:
    """Public HTTPS is always open: the repository's own file may add gates that install dependencies."""
    names: Data = {
        "to": [{**_namespace("kube-system"), "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}],
        "ports": [{"protocol": protocol, "port": _DNS} for protocol in ("UDP", "TCP")],
    }
    rules = [names, _rule(_everywhere_but((*_CLOSED, *_PRIVATE)), _HTTPS)]
    for url in _servers(settings):
        rules += [rule for rule in _rules_for(url) if rule not in rules]
    return rules


def closed_servers(settings: Settings) -> list[str]:
    addresses = {url: _address(_host(url)) for url in _servers(settings)}
    return [url for url, found in addresses.items() if found and any(found in ip_network(each) for each in _CLOSED)]


def _servers(settings: Settings) -> list[str]:
    return sorted(filter(None, {settings.forge.url, *(engine.base_url for engine in settings.engines_in_use())}))


def _rules_for(url: str) -> Iterator[Data]:
    parts, host = urlsplit(url), _host(url)
    port = parts.port or (_HTTP if parts.scheme == "http" else _HTTPS)
    if address := _address(host):
        if not address.is_loopback:
            yield _rule([{"ipBlock": {"cidr": str(ip_network(address))}}], port)
    elif service := _CLUSTER_SERVICE.fullmatch(host):
        # A policy sees the port of the pod behind a Service, which the address does not tell.
        yield {"to": [_namespace(service[1])]}
    elif _KNOWN_PUBLIC.fullmatch(host):
        yield _rule(_everywhere_but((*_CLOSED, *_PRIVATE)), port)
    elif host != "localhost":
        yield _rule(_everywhere_but(_CLOSED), port)


def _host(url: str) -> str:
    return (urlsplit(url).hostname or "").rstrip(".")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address


def _rule(peers: list[Data], port: int) -> Data:
    return {"to": peers, "ports": [{"protocol": "TCP", "port": port}]}


def _everywhere_but(ranges: Sequence[str]) -> list[Data]:
    return [
        {"ipBlock": {"cidr": whole, "except": [each for each in ranges if ip_network(each).version == version]}}
        for version, whole in ((4, "0.0.0.0/0"), (6, "::/0"))
    ]


def _namespace(name: str) -> Data:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
