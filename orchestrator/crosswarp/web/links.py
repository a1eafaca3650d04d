"""The pages' addresses. Names from users and tests go only in the query, where any text is safe."""

from urllib.parse import urlencode


def to(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def run(number: int | str, tab: str = "", **query: object) -> str:
    return to(f"/runs/{number}/{tab}".rstrip("/"), **query)


def test(number: int | str, lane: str, position: int) -> str:
    """By position, since an id may be longer than an address can be."""
    return run(number, "test", lane=lane, at=position)


def job(name: str, tab: str = "", **query: object) -> str:
    return to(f"/job/{tab}".rstrip("/"), name=name, **query)


def signature(text: str, **query: object) -> str:
    return to("/signature", id=text, **query)
