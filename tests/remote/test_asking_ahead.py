"""`ssh -G` while Fabric is imported."""

import time
from threading import Event

from fleetdeploy.remote.ssh.settings import Destination, ask_ahead


def until_there_is(path):
    def wait():
        give_up = time.monotonic() + 20
        while not path.exists() and time.monotonic() < give_up:
            time.sleep(0.01)

    return wait


def test_each_answer_is_its_own_hosts_and_one_that_fails_is_left_out(tmp_path):
    config, broken, last = tmp_path / "ssh config", tmp_path / "broken", tmp_path / "last"
    config.write_text(f'Host a\n Port 1\nHost b\n Port 2\nMatch host c exec "touch {last}"\n Port 3\n')
    broken.write_text("NoSuchKeyword yes\n")
    wanted = [
        Destination(config, "a"),
        Destination(broken, "a"),
        Destination(config, "$(reboot)"),
        Destination(config, "b"),
        Destination(config, "c"),
    ]

    answers = ask_ahead(wanted, until_there_is(last), Event())

    assert list(answers) == [wanted[0], *wanted[3:]]
    assert all(b"\nport %d\n" % port in each.stdout for port, each in enumerate(answers.values(), 1))


def test_a_slow_question_is_finished_and_no_other_is_begun(tmp_path):
    config, began, asked = tmp_path / "config", tmp_path / "began", tmp_path / "asked"
    config.write_text(f'Match exec "touch {began}; sleep 2; echo %h >>{asked}"\n Port 7\n')
    wanted = [Destination(config, name) for name in "abcdefgh"]

    answers = ask_ahead(wanted, until_there_is(began), Event())

    assert 0 < len(answers) < len(wanted)
    assert asked.read_text().split() == [each.host for each in answers]
