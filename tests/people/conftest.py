import pytest

from tests.conftest import person


@pytest.fixture
def colleague():
    return person("colleague", "take_over_conversation")
