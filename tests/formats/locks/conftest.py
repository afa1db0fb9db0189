from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def samples():
    """Small locks by name. Their suffix keeps dependency scanners, ours too, from taking them for real."""
    return {file.stem: file.read_text() for file in Path(__file__).with_name("samples").glob("*.sample")}
