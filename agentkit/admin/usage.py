from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit import usage_csv
from agentkit.admin import filters, usage_sums
from agentkit.admin.base import PageAdmin
from agentkit.admin.usage_charts import Charts
from agentkit.models import ModelCall, Turn
from agentkit.models.pages import UsagePage
from agentkit.text import clean

PERIODS = ("7", "30", "90")
GROUPINGS = {"day": _("Day"), "tenant": _("Tenant"), "agent": _("Agent"), "model": _("Model"), "label": _("Label")}


class DownloadForm(forms.Form):
    since = forms.DateField(label=_("From"), widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    until = forms.DateField(label=_("Through"), widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    group_by = forms.MultipleChoiceField(
        label=_("A row for each"),
        choices=list(GROUPINGS.items()),
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": _("Choose at least one thing to have a row for.")},
    )

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", gettext("The last day is before the first."))


@admin.register(UsagePage)
class UsageAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("agentkit.view_modelcall")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        # Empty for the rows that have no tenant, as in the lists.
        only = {"tenant": clean(request.GET["tenant"])} if "tenant" in request.GET else {}
        form = DownloadForm(request.GET if "csv" in request.GET else None)
        if form.is_valid():
            asked = form.cleaned_data
            model_calls = ModelCall.objects.filter(**only).on_days(asked["since"], asked["until"])
            return usage_csv.download(model_calls, asked["group_by"])

        days = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
        today = timezone.localdate() if settings.USE_TZ else timezone.now().date()
        charts = Charts(
            sums=usage_sums.of_last(int(days), today, only.get("tenant")),
            first_day=today - timedelta(days=int(days) - 1),
            calls_url=self.list_url(request, ModelCall),
            turns_url=self.list_url(request, Turn),
            filters=only,
        )
        by_tenant = charts.by_tenant(f"?days={days}")
        has_tenants = bool(only or by_tenant) or filters.has_tenants()
        form.initial = {"since": charts.first_day, "until": today, "group_by": ["tenant" if by_tenant else "day"]}
        if not has_tenants:
            form.fields["group_by"].widget.choices = [each for each in GROUPINGS.items() if each[0] != "tenant"]
        context = {
            "charts": [charts.by_day(), *([by_tenant] if by_tenant else []), charts.by_agent(), charts.by_model()],
            "days": days,
            "periods": {period: urlencode({"days": period, **only}) for period in PERIODS},
            "only": only,
            "has_tenants": has_tenants,
            "form": form,
        }
        return TemplateResponse(request, "admin/agentkit/usage.html", self.page_context(request) | context)
