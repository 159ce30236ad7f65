"""Programs are written against these. A name may be added here, but never taken away."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest
from django.urls import reverse

import agentkit
from agentkit import urls
from tests.project import celery_app

PUBLIC = {
    "agentkit": """Agent Approval Budget Skill ToolContext ToolError register tool start send wait_for run add_message
        cancel retry approve deny export watch astart asend await_for arun aadd_message acancel aretry aapprove adeny
        aexport awatch take_over reply hand_back atake_over areply ahand_back
        Wait resolve aresolve listen redeliver aredeliver may_decide amay_decide
        health ahealth mark_checked amark_checked Source ToolOutput rate arate""",
    "agentkit.models": """Conversation Turn Message ToolExecution ModelCall Attachment Snapshot SpendingCounter
        MemoryBlock Board BoardTask AgentGroup GroupState Decision Delivery ReplayRun ReplayResult""",
    "agentkit.providers": "InProcess PromptMessage Protocol Provider Reply Request Usage",
    "agentkit.toolkits": "Block BoardState BoardTools HandOff Memory MemoryTools Task TaskBoard Toolkit ViewSetTools",
    "agentkit.reasoning": "Planning Reflection compress_history loop plan reflect route run_tool step",
    "agentkit.groups": "Finish Manager Meeting Speak Speech create register_manager update",
    "agentkit.testing": """Prompt ScriptedModel approve_as assert_called assert_completed assert_not_called call crash
        deny_as describe fast_forward forbid_real_models recover run_queued capture assert_plays_back""",
    "agentkit.evaluation": "Score areplay cost_change judge replay same_calls time_change",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_exported_names_are_these_and_none_is_also_a_submodule(name):
    module = import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(callable(getattr(module, each)) for each in module.__all__)
    assert not {each.name for each in pkgutil.iter_modules(module.__path__)} & set(module.__all__)


def test_task_names_and_the_url_namespace_are_fixed():
    assert {"agentkit.advance_turn", "agentkit.sweep_stale_turns", "agentkit.reasoning.plan"} <= set(celery_app.tasks)
    assert urls.app_name == agentkit.__name__
    assert reverse("agentkit:turn-detail", args=["x"]) == "/api/turns/x/"


def test_definitions_can_be_imported_before_django_is_set_up():
    code = "from agentkit import Agent, Approval, Budget, Skill, ToolContext, ToolError, Wait, listen, register, tool"
    code += ", Source, ToolOutput"
    assert subprocess.run([sys.executable, "-c", code], env={}, check=False).returncode == 0
