"""What an operator asks: whether all is well, and that an interrupted tool call be marked as checked."""

from typing import Any

from django.utils.translation import gettext
from rest_framework import serializers
from rest_framework.response import Response

import agentkit
from agentkit.api import requests
from agentkit.api.base import Operation, View
from agentkit.api.responses import ErrorOut, Output
from agentkit.engine.verbs import checking
from agentkit.exceptions import NotAllowed
from agentkit.models import ToolExecution

PERMISSION = "agentkit.view_health"


class WorkersHealthOut(Output):
    alive = serializers.BooleanField(allow_null=True, help_text="Null if it can't be known.")
    broker_reachable = serializers.BooleanField(allow_null=True)
    queue = serializers.CharField(allow_null=True)


class TurnsHealthOut(Output):
    pending = serializers.IntegerField()
    oldest_pending_seconds = serializers.IntegerField()
    pending_at_limit = serializers.IntegerField(help_text="Those of tenants at their limit, which `pending` omits.")
    running = serializers.IntegerField()
    parked_by_outage = serializers.IntegerField()
    without_settings = serializers.IntegerField(help_text="Those of the last hour for which TENANT_SETTINGS failed.")


class StaleHealthOut(Output):
    silent = serializers.IntegerField(help_text="Running turns whose worker is silent.")
    overdue = serializers.IntegerField(help_text="Those of them that the sweep should have recovered by now.")
    ended = serializers.IntegerField(help_text="Turns that ended as stale in the last hour.")


class TenantHealthOut(Output):
    tenant = serializers.CharField()
    calls = serializers.IntegerField()
    failures = serializers.IntegerField()


class ProviderHealthOut(Output):
    provider = serializers.CharField()
    calls = serializers.IntegerField(help_text="In the last 5 minutes.")
    failures = serializers.IntegerField()
    failing = serializers.BooleanField()
    codes = serializers.DictField(child=serializers.IntegerField())
    tenants = TenantHealthOut(many=True, help_text="The few with most failures.")


class ListenerHealthOut(Output):
    listener = serializers.CharField()
    retrying = serializers.IntegerField()
    failed = serializers.IntegerField()


class HealthOut(Output):
    ok = serializers.BooleanField()
    problems = ErrorOut(many=True)
    workers = WorkersHealthOut()
    turns = TurnsHealthOut()
    stale = StaleHealthOut()
    providers = ProviderHealthOut(many=True)
    unchecked_calls = serializers.IntegerField()
    listeners = ListenerHealthOut(many=True)


class CheckedCallOut(serializers.ModelSerializer[ToolExecution]):
    """Leave to check a tool call is not leave to read its arguments."""

    checked_by = serializers.CharField(source="checked_by_id")

    class Meta:
        model = ToolExecution
        fields = ["id", "tool_name", "status", "checked_by", "checked_at", "check_note"]


class Health(View):
    @Operation("get_health", HealthOut)
    def get(self, request: Any) -> Response:
        """For all tenants, with the permission `agentkit.view_health`. The status is 200 even if it is not `ok`."""
        # Not through PERMISSION_CHECKER, which answers for one tenant.
        if not (hasattr(request.user, "has_perm") and request.user.has_perm(PERMISSION)):
            raise NotAllowed(gettext("Seeing health needs the permission {name}.").format(name=PERMISSION))
        return self.one(HealthOut, agentkit.health())


class Check(View):
    @Operation("mark_checked", CheckedCallOut, takes=requests.Check, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        """Marks an interrupted call as checked. It needs the permission `agentkit.check_toolexecution`."""
        if checking.may_check(request.user, self.access.tenant):
            execution = ToolExecution.objects.get(pk=id, turn__conversation__tenant=self.access.tenant)
        else:
            execution = self.access.execution(id)  # so that only those who can see it are told why not
        data = self.valid(requests.Check, request.data)
        return self.one(CheckedCallOut, checking.mark_checked(execution, by=request.user, note=data["note"]))
