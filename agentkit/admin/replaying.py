"""The action "Replay with…": a form, and then a run for the workers."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import ReadOnlyAdmin
from agentkit.admin.model_choice import ModelChoiceForm
from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.exceptions import InvalidInput, LimitExceeded
from agentkit.models import ReplayRun


class ReplayForm(ModelChoiceForm):
    agent = forms.ChoiceField(label=_("Agent"), required=False)
    model = forms.CharField(
        label=_("Model"), max_length=200, required=False, help_text=_("As provider:name. If empty, the agent's.")
    )
    question = forms.CharField(
        label=_("Question for a judge"),
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text=_("If you ask one, a model answers yes or no for each replay."),
    )
    max_cost = forms.DecimalField(label=_("Spending cap in dollars"), min_value=0, required=False)
    field_order = ["agent", "model"]

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        agents: Any = self.fields["agent"]
        agents.choices = [
            ("", gettext("Each turn's own, as it is today")),
            *((name, name) for name in sorted(registry.agents)),
        ]
        self.fields["max_cost"].help_text = gettext("If empty, {amount}.").format(amount=settings.MAX_REPLAY_COST)


def ask_or_start(model_admin: ReadOnlyAdmin, request: HttpRequest, turns: Any) -> HttpResponse | None:
    chosen = turns.replayable()
    if not (count := chosen.order_by().values("pk")[: settings.MAX_REPLAY_TURNS + 1].count()):
        message = gettext("None of these turns can be replayed. Only those that an agent took and ended can be.")
        model_admin.message_user(request, message, messages.WARNING)
        return None
    form = ReplayForm(request.POST if "model" in request.POST else None)
    if form.is_valid():
        try:
            run = _start(chosen, **form.cleaned_data)
        except (InvalidInput, LimitExceeded) as error:
            form.add_error(None, str(error))
        else:
            model_admin.log_addition(request, run, "Started.")
            site = model_admin.admin_site.name
            return HttpResponseRedirect(reverse("admin:agentkit_replayrun_change", args=[run.pk], current_app=site))
    context = model_admin.page_context(request) | {
        "title": gettext("Replay with…"),
        "form": form,
        "count": count,
        "selected": request.POST.getlist("_selected_action"),
        "select_across": request.POST.get("select_across", "0"),
    }
    return TemplateResponse(request, "admin/agentkit/replay_form.html", context)


def _start(turns: Any, agent: str, model: str, question: str, max_cost: Any, **_others: Any) -> ReplayRun:
    from agentkit import evaluation  # not at start-up
    from agentkit.evaluation.scorers import DEFAULT_SCORERS

    judges = [evaluation.judge(question)] if question else []
    scorers: list[Any] = [*DEFAULT_SCORERS, *judges]
    return evaluation.replay(turns, agent=agent, model=model, scorers=scorers, wait=False, max_cost=max_cost)
