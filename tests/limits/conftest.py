import random

import pytest


@pytest.fixture
def trials(request):
    """Gives one seeded generator `count` times, or as many times more as --fuzz says."""
    generator = random.Random(request.node.name)
    return lambda count: [generator] * (count * request.config.getoption("--fuzz"))
