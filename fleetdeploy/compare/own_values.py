"""Finds an agent's own values in a text, so that it can be held against another agent's."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from itertools import islice, product
from os.path import commonprefix

# Plain text at the even places, and at the odd ones an expression such as `agent.home`.
Form = tuple[str, ...]

_MOST_FORMS = 32


class OwnValues:
    def __init__(self, values: Mapping[str, str]) -> None:
        """`values` are by their expression."""
        self.values = values
        self._expressions = defaultdict(list)
        for expression, value in values.items():
            self._expressions[value].append(expression)
        whole = "|".join(map(_whole_word, sorted(self._expressions, key=len, reverse=True)))
        self._any = re.compile(f"({whole or '(?!)'})")
        self._pieces = lru_cache(maxsize=1)(self._any.split)

    def forms(self, name: str) -> Iterator[Form]:
        """Each way to read a name, from all values taken as the agent's own to none."""
        pieces = self._any.split(name)
        readings = product(*([*self._expressions[value], None] for value in pieces[1::2]))
        for reading in islice(readings, _MOST_FORMS):
            form = [pieces[0]]
            for expression, value, after in zip(reading, pieces[1::2], pieces[2::2], strict=True):
                form += [expression, after] if expression else [form.pop() + value + after]
            if len(form) > 1:
                yield tuple(form)
        yield (name,)

    def filled(self, form: Form) -> str | None:
        pieces = [self.values.get(piece) if index % 2 else piece for index, piece in enumerate(form)]
        return None if None in pieces else "".join(map(str, pieces))

    def found_in(self, text: str) -> set[str]:
        return set(self._pieces(text)[1::2])

    def first_misfit(
        self, text: str, other: "OwnValues", others_text: str, shared: Collection[str]
    ) -> int | None:
        """Where the other's text stops being ours with its values in place of ours; None if it never does.

        A `shared` value stands in every agent's text, as a hub's name does, and so may also stay as it is.
        """
        reached = {0}
        for index, piece in enumerate(self._pieces(text)):
            choices = {piece}
            if index % 2:
                theirs = {other.values[name] for name in self._expressions[piece] if name in other.values}
                choices = theirs | (choices if piece in shared or not theirs else set())
            further = {
                at + len(each) for at in reached for each in choices if others_text.startswith(each, at)
            }
            if not further:
                return max(reached) + len(commonprefix([piece, others_text[max(reached) :]]))  # noqa: RUF071
            reached = further
        return None if len(others_text) in reached else max(reached)


def shown(form: Form) -> str:
    return "".join(
        f"{{{{ {piece.lstrip('~')} }}}}" if index % 2 else piece for index, piece in enumerate(form)
    )


def _whole_word(value: str) -> str:
    before = r"(?<![^\W_])" if value[0].isalnum() else ""
    after = r"(?![^\W_])" if value[-1].isalnum() else ""
    return before + re.escape(value) + after
