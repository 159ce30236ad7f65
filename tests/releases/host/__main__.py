import json
import sys

import django

django.setup()

import agentkit
from agentkit.testing import ScriptedModel
from tests.releases.host import agents, steps

with ScriptedModel(then=agents.reply):
    results = [getattr(steps, name)() for name in sys.argv[1:]]
print(json.dumps({"imported": agentkit.__file__, "result": results[-1]}))
