import pytest

from fleetdeploy.lint.comments import blank_comments
from fleetdeploy.model.finding import LintSource


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.sh", "# it's COMMENT\necho 'a' CODE # COMMENT"),
        ("a.sh", "#!CODE\necho \"a # CODE\" 'b\n# CODE' a#CODE ${#x} ${x:- #CODE} \\ #CODE"),
        ("a.sh", 'echo "$(echo "a # CODE")" # COMMENT'),
        ("a.sh", "cat <<-'END'\n# CODE it's\n\tEND\n# COMMENT"),
        ("a.sh", "#SBATCH --chdir=CODE\n"),
        ("probe", "#!/usr/bin/env bash\ntrue # COMMENT"),
        ("a.py", '"""é COMMENT"""\nx = """\n# CODE\n"""  # COMMENT\ndef f():\n    "COMMENT"; "CODE"'),
        ("a.py", '"""CODE"""\nparse(__doc__)'),
        ("a.py", '"""CODE"""\nnot python ('),
        ("a.js", "// COMMENT\nf('a // CODE', `\n// CODE`) /* COMMENT\nCOMMENT */ CODE"),
        ("a.js", "glob = 'a /*'; CODE; '*/'\n/* CODE"),
        ("a.yaml", "a: it's # COMMENT\nb: 'x # CODE'\nc: |\n  # CODE\n\n  x # CODE\n# COMMENT"),
        ("a.toml", "a = 'C:\\' # COMMENT\nb = \"# CODE\""),
        ("a.service", "; COMMENT\n# COMMENT\nExecStart=a # CODE"),
        (".env", "# COMMENT\nA=b # CODE"),
        ("sudoers", "# COMMENT\n#includedir CODE"),
        ("cron.d/job", "# COMMENT\nA=b # CODE\n@daily root a # COMMENT"),
        ("a.plist", "<!-- COMMENT\nCOMMENT --> CODE <![CDATA[<!-- CODE -->]]>"),
        ("a.ps1", "<# COMMENT #> CODE # COMMENT\n@'\n# CODE\n'@"),
        ("a.bat", "REM COMMENT\n:: COMMENT\nremove CODE\n# CODE"),
        ("prompt.md", "# CODE"),
        ("a.json", '{"a": "# CODE // CODE"}'),
        ("a.sh", "{#CODE #}"),
        ("a.json.j2", "{# COMMENT\nCOMMENT #} CODE {{ '{# CODE #}' }} {# CODE"),
        ("a.sh.j2", "echo ${#list} CODE {# COMMENT #}"),
        ("a.sh.j2", "{% raw %}{#CODE#}\n# COMMENT\n{% endraw %}"),
        ("a.sh.j2", "# COMMENT {{ 'CODE' }} COMMENT\n# {% set key = 'CODE' %}"),
        ("a.sh.j2", "{% if off %} # {% endif %} CODE"),
    ],
)
def test_only_comments_are_blanked(path, text):
    blanked = blank_comments(LintSource(path, b""), text)
    assert len(blanked) == len(text)
    assert "COMMENT" not in blanked
    assert blanked.count("CODE") == text.count("CODE")
