import pytest

from fleetdeploy.formats.cron_commands import exported_home, meaning, with_home

HOME = "/home/ann"


@pytest.mark.parametrize(
    "spelling",
    [
        "$HOME/bin/beat -v  >> $HOME/beat.log",
        "${HOME}/bin/beat -v >>${HOME}/beat.log # why",
        "/home/ann/bin/beat\t-v >> /home/ann//beat.log;",
        """"$HOME/bin/beat" '-v' >> "$HOME"/beat.log""",
        "'/home/ann/bin/beat' -v >> ~/'beat.log'",
        "bin/beat -v >> beat.log",
        "./bin/beat -v >> ./beat.log",
        "cd ~ && bin/beat -v >> beat.log",
        "cd; bin/beat -v >> beat.log",
        "export HOME=/home; ~/ann/bin/beat -v >> ~/ann/beat.log",
    ],
)
def test_each_spelling_of_the_home_is_the_same_command(spelling):
    assert meaning(spelling, HOME) == meaning("~/bin/beat -v >> ~/beat.log", HOME)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("~/beat", "beat"),
        ("~/beat", "'~/beat'"),
        ("~/beat", "'$HOME/beat'"),
        ("~/beat", "$HOMER/beat"),
        ("~/beat", "~bob/beat"),
        ("~/beat", "/home/anna/beat"),
        ("~/beat", "~/beat --all"),
        ("~/beat", "export HOME=/srv; ~/beat"),
        ("cd /srv && bin/beat", "cd /srv && ~/bin/beat"),
        ("cd a; make", "cd b; make"),
        ("rm *", "rm '*'"),
        ("say a b", "say 'a b'"),
        ("a ; b", "a ';' b"),
        ("a >log", "a 2>log"),
        ("rsync ~/a/ b", "rsync ~/a b"),
        ("mail%~/a", "mail%/home/ann/a"),
    ],
)
def test_another_command_is_not(one, other):
    assert meaning(one, HOME) != meaning(other, HOME)


@pytest.mark.parametrize("home", ["/srv/a", "/srv/it's 100% mine"])
def test_an_exported_home_is_read_back(home):
    assert exported_home(with_home("~/beat", home)) == home
