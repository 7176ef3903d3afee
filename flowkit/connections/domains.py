"""Domain names as they go on the wire."""


def ascii_domain(name: str) -> str:
    """By IDNA 2008. Python's own codec follows IDNA 2003, which makes straße.de another's domain. Raises ValueError."""
    if name.isascii():
        return name.encode("idna").decode()  # Only checks the lengths.
    import idna

    return idna.encode(name, uts46=True).decode()
