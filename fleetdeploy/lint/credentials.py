"""Which secrets, in a file that no phase ships, look real enough for an error."""

import base64
import re

from fleetdeploy.lint.hits import Hit
from fleetdeploy.lint.places import BINARY, VARIABLES, is_instructions
from fleetdeploy.lint.repositories import (
    is_in_a_browsers_profile,
    is_in_a_local_stack,
    is_in_a_workspace,
    path_in_repository,
)

_LONG_SECRET = 24
_LONGEST_THOUGHT_UP = 20

_AGENTS_NOTES = re.compile(r"/(?:memory(?:/[^/]+)?|skill)\.md$")
_PUBLIC_OR_ENCRYPTED = ("pk_", "pk.", "phc_", "U2FsdGVkX1", "53616c7465645f5f")  # the last are OpenSSL's
_AWS_SECRET = re.compile(r"(?<![\w/+])(?=[\w/+]*[A-Z])(?=[\w/+]*[a-z])[A-Za-z\d/+]{40}(?![\w/+])")
# Tokens that say who issued them. Anyone can make a JWT.
_ISSUED = re.compile(
    r"gh[pousr]_|github_pat_|gl(?:pat|rt|dt)-|xox[abeprs]-|xapp-|sk-(?:(?!ant-|proj-)[\w-]{32}|[\w-]{45})|[sr]k_live_"
    r"|whsec_|AIza|hf_|npm_|gsk_|xai-|pplx-|dop_v1_|shpat_|pypi-|tskey-|hvs\.|SG\.|\d{8,}[:/]|T\w+/B\w+/"
    r"|tvly-|ya29\.|1//0|GOCSPX-|nvapi-|ntn_|jina_|[a-z]+_sk_"
)
_WORDS_OF_A_STAND_IN = re.compile(
    r"(?i)p[a@4][s5$]{2}|pwd|s[e3]c(?:r[e3][t7]|ur)|token|test|mock|demo|default|\A(?:required|nullable)\Z"
    r"|\A(?:[a-z_]+123\W?|(?:admin|root|guest)\W?\d.{,5})\Z"
)
_TYPED = re.compile(
    r"(?i)12345|abcdefg|abc123|1a2b3c|a1b2c3|(.)\1{7}|[_-](?:test|fake)|1qaz|1q2w|qwer|asdf|zxcv|secretkey"
)
_BLANKED = re.compile(r"(.)\1{15}|abc123|abcdefg")
_WORDS_AND_NUMBERS = re.compile(
    r"(?>(?=[A-Za-z]{0,3}[aeiouyAEIOUY])(?:[A-Za-z][a-z]{2,}+|[A-Z]{3,}+)|[\d\W_])++"
)
_DIGIT_FOR_A_LETTER = re.compile(r"(?<=[A-Za-z])[013457@](?=[a-z])")
_ON_A_COMMENTS_LINE = re.compile(r"(?:\A|\n)[ \t]*(?:#|;|//) [^\n]*\Z")
# A folder called `test` may be a real environment's.
_SAMPLE_KEY = re.compile(
    r"(?<![a-z])(?:snake-?oil|localhost(?:key)?|samples?|dummy|fake|examples?|fixtures?|test[_-]?data)(?![a-z])"
    r"|/(?:site|dist)-packages/|/tests?\.py$|[._](?:test|spec)\.(?:[cm]?[jt]sx?|go|rb)$"
    r"|/(?:tests|src/test|molecule|\.vagrant)/|/(?:vagrant(?:\.key[^/]*)?|[^/]*insecure[_-](?:private[_-])?key)$"
)
_OF_ANOTHER_PROJECT = re.compile(
    r"/(?:(?:site|dist)-packages|third[_-]party|elpa|plugged|pack/[^/]+/(?:start|opt))/"
)
# What a browser is handed, a hash, a document's id, and a part of a link.
_NO_CREDENTIAL = re.compile(
    r"(?i)(?<![a-z])(?:anon|public|posthog|hash|checksum|encrypted"
    r"|(?:file|folder|docx?|document|obj|parent|node|(?:spread)?sheet|(?:bi)?table|wiki"
    r"|space|app|base|redir|csrf|xsec)[_-]?token)(?![a-z]|[\w-]*pass)[\w/-]*\W+\Z"
    r"|[?&]token=\Z"
)
# Firebase hands an app's key to every user.
_FIREBASE = re.compile(r"authDomain|messagingSenderId|mobilesdk_app_id|GCM_SENDER_ID")
_SEALED = re.compile(r"""\bkind["']?: ["']?SealedSecret""")
_SIGNS = re.compile(r"(?i)(?:signing|gpg)[_-]?key\W+\Z")


def is_real(hit: Hit, is_in_use: bool) -> bool:
    path = path_in_repository(hit.text.source.path).lower()
    secret, place = hit.literal, hit.text.place
    if hit.rule == "private-key":
        return not _SAMPLE_KEY.search(path)
    if hit.rule == "literal-token" and is_in_a_browsers_profile(hit.text.source):
        # Pages are full of their own tokens, and of public keys to Google. A JWT may be a login.
        return bool(_ISSUED.match(secret) or _claims(secret)) and not secret.startswith("AIza")
    if hit.rule != "literal-token" or place is BINARY:
        return True
    if secret.startswith(("AKIA", "ASIA")):  # only a key's id
        return bool(_AWS_SECRET.search(hit.before + " " + hit.after))
    is_anothers = _OF_ANOTHER_PROJECT.search(path)
    if secret.startswith("AIza") and (is_anothers or _is_an_apps_key(hit)):
        return False
    if _ISSUED.match(secret) or b'"service_role"' in _claims(secret):
        return not (_BLANKED.search(secret) or (place and _TYPED.search(secret)))
    if _AGENTS_NOTES.search(path):
        is_live = len(secret) >= _LONG_SECRET and is_in_a_workspace(hit.text.source)
    else:
        is_live = place is VARIABLES or (is_in_use and not (place and place.has_samples))
    return is_live and not (is_anothers or _is_public(hit) or _is_a_stand_in(hit))


def _is_an_apps_key(hit: Hit) -> bool:
    is_named_so = re.search(r"(?:apiKey|current_key|API_KEY</key>\s*<string)\W+\Z", hit.before)
    says_so = re.search(r"(?:FIREBASE_API_KEY\W+|/maps/api/js\?\S*key=)\Z", hit.before)
    return bool(says_so or (is_named_so and _FIREBASE.search(hit.text.text)))


def _is_public(hit: Hit) -> bool:
    says_so = b'"anon"' in _claims(hit.literal) or hit.literal.startswith(_PUBLIC_OR_ENCRYPTED)
    is_a_gpg_id = _SIGNS.search(hit.before) and re.fullmatch(
        r"(?:0x)?(?:[\dA-F]{16}|[\dA-F]{40})", hit.literal
    )
    return bool(says_so or is_a_gpg_id or _NO_CREDENTIAL.search(hit.before) or _SEALED.search(hit.text.text))


def _is_a_stand_in(hit: Hit) -> bool:
    secret, source = hit.literal, hit.text.source
    is_random = len(secret) >= _LONG_SECRET and _is_random(secret)
    is_in_a_test = source.path.endswith(".rs") and "#[cfg(test)]" in hit.text.text[: hit.start]
    if is_in_a_test or b"John Doe" in _claims(secret):
        return True
    if _TYPED.search(secret) or (_WORDS_OF_A_STAND_IN.search(secret) and not is_random):
        return True
    # Of a language that lint doesn't know. In instructions, that is a heading.
    is_in_a_comment = _ON_A_COMMENTS_LINE.search(hit.before) and not is_instructions(source.path)
    return _is_thought_up(secret) and bool(is_in_a_comment or is_in_a_local_stack(source))


def _claims(secret: str) -> bytes:
    """A JWT's. Supabase's say whether it is the public key."""
    found = re.match(r"eyJ[\w-]+\.((?:[\w-]{4})+)", secret, re.ASCII)
    return base64.urlsafe_b64decode(found[1]) if found else b""


def _is_thought_up(secret: str) -> bool:
    """Short, and made of words and numbers, even if `l1k3 th1s`."""
    spellings = (secret, _DIGIT_FOR_A_LETTER.sub("e", secret))
    is_hex = re.fullmatch(r"[\da-f]+", secret)
    return (
        len(secret) <= _LONGEST_THOUGHT_UP
        and not is_hex
        and any(map(_WORDS_AND_NUMBERS.fullmatch, spellings))
    )


def _is_random(secret: str) -> bool:
    """Letters and digits take turns too often for words."""
    return len(re.findall(r"\d[A-Za-z]", secret)) > len(secret) // 16 + 1
