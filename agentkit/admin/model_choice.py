from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.conf import settings
from agentkit.engine.verbs import inputs
from agentkit.exceptions import InvalidInput, suggest
from agentkit.providers import catalog


class ModelChoiceForm(forms.Form):
    model = forms.CharField(label=_("Model"), max_length=200, help_text=_("As provider:name."))
    is_tenants_own = forms.BooleanField(label=_("The provider is one of the tenants' own"), required=False)

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if not settings.TENANT_SETTINGS:
            del self.fields["is_tenants_own"]

    def clean(self) -> None:
        """A slip here would fail every turn, and a retry would replace the errors that they were found by."""
        if not self.cleaned_data.get("model"):
            return
        try:
            alias = inputs.model(self.cleaned_data["model"]).partition(":")[0]
        except InvalidInput as error:
            raise forms.ValidationError({"model": str(error)}) from None
        if alias not in catalog.aliases() and not self.cleaned_data.get("is_tenants_own"):
            unknown = gettext("There is no provider {alias!r}.").format(alias=alias)
            raise forms.ValidationError({"model": f"{unknown} {suggest(alias, catalog.aliases())}"})
