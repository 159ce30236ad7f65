import pytest
from django.core.files.base import ContentFile

import agentkit


@pytest.fixture
def attach(chat):
    """Sends a file, and gives its attachment."""
    return lambda data, name="file": agentkit.send(chat, "", files=[ContentFile(data, name)]).attachments.get()


@pytest.fixture
def text_of(attach):
    return lambda data: attach(data).read().decode()
