from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.timesince import timeuntil
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import AttemptAdmin
from agentkit.admin.filters import only_filter
from agentkit.admin.search import Search
from agentkit.engine.verbs import control
from agentkit.models import Delivery


@admin.register(Delivery)
class DeliveryAdmin(AttemptAdmin):
    list_display = ["what", "state", "created_at"]
    list_filter = ["status", only_filter("progress", _("progress"), "retrying", _("Retrying")), "created_at"]
    search_fields = ["id", "turn", "execution", "turn__conversation"]
    search = Search(user="turn__conversation__owner", names=["listener__icontains", "signal__iexact"])
    search_help_text = _("A username, a listener, a signal or an id.")
    actions = ["redeliver"]
    fields = [
        *("id", "listener", "signal", "turn", "execution", "status_badge", "attempts", "run_after"),
        *("its_error_detail", "created_at"),
    ]

    @admin.display(description=_("listener"))
    def what(self, delivery: Delivery) -> str:
        last_error = delivery.error_detail.strip().rpartition("\n")[2]
        return display.with_note(delivery.listener, delivery.signal, display.excerpt(last_error))

    @admin.display(description=_("status"))
    def state(self, delivery: Delivery) -> str:
        attempts = ngettext("%d attempt", "%d attempts", delivery.attempts) % delivery.attempts
        backs_off = delivery.status == Delivery.Status.PENDING and delivery.run_after
        next_one = backs_off and gettext("next in %s") % timeuntil(backs_off)
        return display.with_note(self.status_badge(delivery), attempts, next_one)

    def has_redeliver_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.redeliver")

    @admin.action(description=_("Run selected deliveries again"), permissions=["redeliver"])
    def redeliver(self, request: HttpRequest, deliveries: Any) -> None:
        if count := self.apply_to_each(request, deliveries, control.redeliver, "Run again."):
            self.message_user(request, ngettext("Queued %d delivery.", "Queued %d deliveries.", count) % count)
