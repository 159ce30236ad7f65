"""An agent with an input check, middleware, a viewset's tool and a tool that gives a file, and their audits."""

import json
from dataclasses import replace

from django.core.files.base import ContentFile
from rest_framework import parsers, renderers, serializers, viewsets

from agentkit import Agent, ToolContext, ToolOutput, register, tool
from agentkit.models import Attachment, ToolExecution, Turn
from agentkit.toolkits import ViewSetTools
from tests.project.desk.agents import act
from tests.project.desk.models import Effect

REFUSED = "Here is my card number."
MASKED = "The password is swordfish."


class EffectSerializer(serializers.ModelSerializer):
    class Meta:
        model = Effect
        fields = ["note"]


class EffectViewSet(viewsets.ModelViewSet):
    serializer_class = EffectSerializer
    parser_classes = [parsers.JSONParser]
    renderer_classes = [renderers.JSONRenderer]


@tool(effect="atomic")
def give_file(ctx: ToolContext, note: str, seconds: float) -> ToolOutput:
    return ToolOutput(act(ctx, note, seconds), files=[ContentFile(note, "note.txt")])


def mask(ctx, request, get_reply):
    return get_reply(replace(request, instructions=request.instructions.replace(MASKED, "Help.")))


register(
    Agent(
        name="guarded",
        instructions=MASKED,
        tools=[give_file, ViewSetTools(EffectViewSet).tool("create", effect="atomic")],
        input_checks=[lambda ctx, text: text != REFUSED],
        middleware=[mask],
    )
)


def leaks(prompts):
    for turn in Turn.objects.filter(input=REFUSED):
        if (turn.error or {}).get("code") != "input_rejected":
            yield f"{turn} is {turn.status}: {turn.error}"
    for prompt in prompts:
        yield from (f"a model read {text!r}" for text in (REFUSED, MASKED) if text in json.dumps(prompt.body))


def wrong_files():
    for execution in ToolExecution.objects.filter(tool_name="give_file"):
        found = [each.open_original().read().decode() for each in Attachment.objects.filter(tool_execution=execution)]
        if found != [execution.arguments["note"]] * (execution.status == "completed"):
            yield f"{execution} is {execution.status} with the files {found}"
    storage = Attachment.storage()
    for name in storage.listdir("agentkit")[1] if storage.exists("agentkit") else ():
        if not Attachment.objects.filter(path=f"agentkit/{name}").exists():
            yield f"no row leads to the file {name}"
