from dataclasses import field, replace

import pytest

from fleetdeploy.frozen import frozen, mutable


@frozen
class Login:
    user: str
    password: str = field(default="", repr=False)
    tries: int = field(default=0, compare=False)


@frozen
class Guest(Login):
    pass


def test_values_are_equal_by_their_class_and_their_compared_fields():
    ann = Login("ann", "one")

    assert ann == replace(ann, tries=2)
    assert len({ann, replace(ann, tries=2), Login("ann", "two"), Guest("ann", "one")}) == 3
    assert ann not in (Guest("ann", "one"), ("ann", "one"))


def test_a_mutable_value_is_equal_by_its_fields_now_and_has_no_hash():
    @mutable
    class Count:
        number: int = 0

    count = Count()
    count.number += 1

    assert count == Count(1) != Count()
    with pytest.raises(TypeError, match="unhashable"):
        hash(count)


def test_a_hidden_field_is_not_shown():
    assert repr(Login("ann", "one")) == "Login(user='ann', tries=0)"


def test_the_first_value_of_a_class_is_made_as_any_other():
    @frozen
    class Job:
        name: str
        tags: list = field(default_factory=list)
        owner: str = field(default="ann", kw_only=True)

        def __post_init__(self):
            self.tags.append(self.name)

    first, second = Job("a"), Job("b", owner="bob")

    assert [(first.tags, first.owner), (second.tags, second.owner)] == [(["a"], "ann"), (["b"], "bob")]
    with pytest.raises(TypeError, match="name"):
        Job()
