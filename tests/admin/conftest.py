import pytest

from tests.conftest import client_of, person


@pytest.fixture
def root():
    return client_of(person("root", is_staff=True, is_superuser=True))
