"""Sizes as people write them. As in Ansible, a kilobyte is 1,024 bytes however it is spelt."""

import re

_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([kmgt])(?:i?b)?|b|bytes?)?")


def parse_bytes(text: object) -> int:
    """`512`, `5kb`, `5 KB` or `1.5GiB`. Raises ValueError."""
    size = _SIZE.fullmatch(" ".join(str(text).lower().split()))
    if not size or ("." in size[1] and not size[2]):
        raise ValueError("this is not a size; write it like 512, 5KB or 1.5GB")
    return round(float(size[1]) * (1 << 10 * " kmgt".index(size[2] or " ")))
