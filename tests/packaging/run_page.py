"""Runs one page's Python blocks, in order, in the example project."""

import re
import sys
from pathlib import Path

from tests.releases.project import set_up

set_up(":memory:")

from django.conf import settings
from django.core.management import call_command

import agentkit
from agentkit.testing import ScriptedModel
from example_project.shop.seed import seed

settings.STORAGES["default"] = {"BACKEND": "django.core.files.storage.InMemoryStorage"}
call_command("migrate", verbosity=0)
user, staff = seed()
with ScriptedModel(then={"steps": ["One."], "route": "billing"}):
    for page in sys.argv[1:]:
        turn = agentkit.run("support", "Hello", owner=user)
        names = {
            "user": user,
            "staff": staff,
            "order": user.orders.first(),
            "turn": turn,
            "conversation": turn.conversation,
        }
        for block in re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.DOTALL):
            exec(compile(block, page, "exec"), names)
        while unfinished := agentkit.models.Turn.objects.unended().first():  # cancelling one may begin another
            agentkit.cancel(unfinished)
