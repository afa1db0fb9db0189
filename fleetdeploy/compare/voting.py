"""Splits agents into the sides that agree, once each one's own values are put aside."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from fleetdeploy.compare.own_values import OwnValues


class Vote:
    """Agreement is with one agent's text, and never by a chain of two.

    A worker with the coordinator's schedule has the coordinator's text, and the coordinator agrees
    with the other workers by its variable. That must not make the worker agree with them.
    """

    def __init__(self, texts: Mapping[str, str], own: Mapping[str, OwnValues]) -> None:
        self._texts, self._own = texts, own
        self._shared: dict[str, list[str]] = {}

    def sides(self, as_promised: Collection[str] = ()) -> list[list[str]]:
        """The largest first."""
        equal = defaultdict(set)
        for name, text in self._texts.items():
            equal[text].add(name)
        if len(equal) < 2:
            return [list(self._texts)]
        candidates = [set(as_promised)]
        settled: set[str] = set()  # trying each of 200 agents against all the others would take too long
        for model, text in self._texts.items():
            if model not in settled and self._own[model].found_in(text):
                candidates.append({name for name in self._texts if self.misfit(model, name) is None})
                settled |= candidates[-1] if 2 * len(candidates[-1]) > len(self._texts) else set()
        candidates += equal.values()
        sides, left = [], set(self._texts)
        while left:
            largest = max((candidate & left for candidate in candidates), key=len)
            sides.append([name for name in self._texts if name in largest])
            left -= largest
        return sides

    def misfit(self, model: str, other: str) -> int | None:
        text, own = self._texts[model], self._own[model]
        if model not in self._shared:
            found = own.found_in(text)
            self._shared[model] = [
                value for value in found if all(value in each for each in self._texts.values())
            ]
        return own.first_misfit(text, self._own[other], self._texts[other], self._shared[model])

    def line_of_misfit(self, model: str, other: str) -> int | None:
        at = self.misfit(model, other)
        return None if at is None else self._texts[other].count("\n", 0, at) + 1
