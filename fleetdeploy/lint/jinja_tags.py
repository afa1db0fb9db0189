"""Where a template's tags are. Jinja's own lexer drops whitespace, so its offsets drift."""

import re

_INSIDE = r"""(?:"(?>\\.|[^"\\])*+"|'(?>\\.|[^'\\])*+'|.)*?"""
TAG = re.compile(
    rf"""
      \{{%[-+]?\s*raw\s*[-+]?%\}} (?P<raw>.*?) (?:\{{%[-+]?\s*endraw\s*[-+]?%\}}|\Z)
    | (?P<comment>(?<!\$)\{{\# .*? (?:(?P<closed>\#\}})|\Z))
    | \{{\{{ {_INSIDE} (?:\}}\}}|\Z)
    | \{{% {_INSIDE} (?:%\}}|\Z)
    """,
    re.VERBOSE | re.DOTALL,
)
