"""Small, seeded damage to JSON values and to bytes."""

import copy

GONE = object()
FORGERY = "x\x1b[2J\r\n::error::forged\n##[error]forged\x9b\u202e"
OF_OTHER_TYPES = (GONE, None, 7, "text", [], {}, [[]], {"a": 1})
TEXTS = ("", FORGERY, "../../x", "//", "\ud800", "\0", "[", "'; touch pwned #", "{{ 1 / 0 }}")
NUMBERS = (-1, 0, 10**400, float("nan"), float("inf"))
_PIECES = (*(each.encode("utf-8", "surrogatepass") for each in TEXTS), b"\xff", b"\\ud800", b"9" * 5000)
_PIECES += (b"\n", b" ", b":", b'"', b"//\n", b"null", b"[]", b"{}", b"-1", b"@", b"\xc2\xb2", b"&a ", b"*a")


def places(value, route=()):
    """The route to each value within, with that value."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*route, key), item
        yield from places(item, (*route, key))


def of_its_type(value):
    if isinstance(value, bool):
        return (not value,)
    if isinstance(value, list | dict):
        return (type(value)(), *([[each] for each in TEXTS] if value == [] else ()))
    return NUMBERS if isinstance(value, int | float) else TEXTS


def replaced(value, route, new):
    value = parent = copy.deepcopy(value)
    for key in route[:-1]:
        parent = parent[key]
    if new is GONE:
        del parent[route[-1]]
    else:
        parent[route[-1]] = new
    return value


def damaged(data, random):
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(data) + 1)
        end = start + random.choice((0, 0, 1, 2, 8, 40))
        other = random.randrange(len(data) + 1)
        data = (
            data[:start] + random.choice((b"", data[other : other + 30], random.choice(_PIECES))) + data[end:]
        )
    return data
