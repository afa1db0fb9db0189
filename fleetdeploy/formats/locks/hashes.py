"""Every format's checksums as lower-case ALGORITHM:HEX."""

import base64

from fleetdeploy.errors import FormatError
from fleetdeploy.model.package import A_PATCH, THE_ARCHIVE
from fleetdeploy.regex import regex

Hashes = tuple[tuple[str, str], ...]

_LABELLED = regex(r"[a-z][\w-]*:[0-9a-z]+")
_MALFORMED = "a hash is malformed; the file may be truncated"


def labelled(written: str) -> str:
    digest = written.lower().replace("=", ":", 1)
    if not _LABELLED.fullmatch(digest):
        raise FormatError(_MALFORMED)
    return digest


def of_archive(algorithm: str, digest: str | None) -> Hashes:
    return ((THE_ARCHIVE, labelled(f"{algorithm}:{digest}")),) if digest else ()


def of_patch(algorithm: str, digest: str | None) -> Hashes:
    return ((A_PATCH, labelled(f"{algorithm}:{digest}")),) if digest else ()


def from_integrity(integrity: str | None) -> Hashes:
    """Subresource Integrity: `ALGORITHM-BASE64`, any number of them."""
    found: list[tuple[str, str]] = []
    for word in (integrity or "").split():
        algorithm, _, encoded = word.partition("?")[0].partition("-")
        try:
            digest = base64.b64decode(encoded + "==", altchars=b"-_")
        except ValueError:
            raise FormatError(_MALFORMED) from None
        found.append((THE_ARCHIVE, labelled(f"{algorithm}:{digest.hex()}")))
    return tuple(sorted(found))
