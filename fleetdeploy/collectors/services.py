"""The services of every manager."""

from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.collectors.base import Look
from fleetdeploy.collectors.managers.base import KIND as KIND
from fleetdeploy.collectors.managers.base import Answer, Manager, Question
from fleetdeploy.collectors.managers.base import script as script_for
from fleetdeploy.collectors.managers.registry import MANAGERS
from fleetdeploy.formats.frames import Frames
from fleetdeploy.model.snapshot import Section


def _questions(look: Look) -> Iterator[tuple[Manager, Question]]:
    """Each manager to ask, for all its services or only for those that steps name."""
    for name, manager in MANAGERS.items():
        everything = look.watch.services is None or name in look.watch.services
        if everything or look.watch.named.services:
            yield manager, Question(look.home, look.redactor, look.watch.named.services, everything)


def script(look: Look) -> str:
    return script_for(_questions(look))


def script_about(look: Look, names: tuple[str, ...]) -> str:
    return script_for((manager, Question(look.home, look.redactor, names)) for manager in MANAGERS.values())


def parse(look: Look, frames: Frames) -> None:
    answers = [(manager, *_answer(look, frames, manager, question)) for manager, question in _questions(look)]
    found = {
        name
        for manager, _, answer in answers
        for name in look.watch.named.services
        if manager.key(name) in answer.records
    }
    for user, names in look.watch.named.services_by_sudo.items():
        if f"sudo {user}" in frames and frames[f"sudo {user}"].status and not found.issuperset(names):
            look.unknown(KIND, frames[f"sudo {user}"].failure, "sudo")
    for manager, question, answer in answers:
        # A manager that `watch` leaves out matters only if it may have a service that a step names.
        if (
            manager.name in (MANAGERS if look.watch.services is None else look.watch.services)
            or not (answer.refused or answer.problem)
            or not found.issuperset(question.names)
        ):
            _note_gaps(look, manager.name, answer)
        if answer.answered:
            records = {key: [fields] for key, fields in answer.records.items()}
            asked = {*map(manager.key, question.names), *records}
            only = None if question.everything else tuple(sorted(asked))
            places = dict.fromkeys(answer.refused, False) | dict.fromkeys(answer.answered, True)
            look.state.add(Section(KIND, manager.name, records, only=only, places=places))


def _answer(look: Look, frames: Frames, manager: Manager, question: Question) -> tuple[Question, Answer]:
    """Where the login got no answer, a step's sudo gets one for the services that the step names."""
    answer = manager.read(frames, question)
    own = list(answer.answered)
    for user, names in look.watch.named.services_by_sudo.items():
        theirs = Frames(frames.starting(f"sudo {user} "))
        more = manager.read(theirs, Question(look.home, look.redactor, names))
        answer.problem = answer.problem or more.problem
        if places := [place for place in more.answered if place not in own]:
            answer.records = more.records | answer.records
            answer.answered += places
            question = replace(question, everything=question.everything and bool(own))
    return question, answer


def _note_gaps(look: Look, name: str, answer: Answer) -> None:
    is_owed = name in (look.watch.services or ()) and not set(answer.answered) - answer.refused.keys()
    if answer.problem:
        look.unknown(KIND, answer.problem, name)
    elif answer.refused:
        for reason in answer.refused.values():
            (look.unknown if is_owed else look.not_covered)(KIND, reason, name)
    elif is_owed:
        look.unknown(KIND, "no answer: it is not running", name)
    elif not answer.answered:
        look.state.not_running.append((KIND, name))
