"""The proxy that the environment names for a URL."""

import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

_USUAL_PORTS = {"http": 80, "https": 443}


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    proxies = getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    # `proxy_bypass` knows the exceptions in macOS's settings.
    if proxy_bypass(host) or any(_covers(each, scheme, host, port or _USUAL_PORTS[scheme]) for each in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, scheme: str, host: str, port: int) -> bool:
    """An entry is `*`, an address or a range of them, or a domain with perhaps a scheme and a port."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        pass
    try:
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        if parts.scheme not in ("", "all", scheme) or parts.port not in (None, port):
            return False
    except ValueError:
        return False
    name = parts.hostname or ""
    return name == "*" or (bool(name) and f".{host}".endswith(f".{name.lstrip('*.')}"))
