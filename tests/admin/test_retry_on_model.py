import re
from collections import defaultdict
from html import unescape

import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone

import agentkit
from agentkit.admin import moving
from agentkit.models import Turn
from tests.admin.pages import EVIL, post, url
from tests.conftest import client_of, person
from tests.support.helpers import drain, fresh
from tests.support.provider import Raw
from tests.support.troubles import failed_turns

ACTION = {"action": "retry_on_model", "index": 0}


def submit(client, path, page, **typed):
    """Posts the page's form, as a browser would."""
    data = defaultdict(list)
    for name, value in re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text):
        data[name].append(unescape(value))
    return post(client, path, **data | typed)


def test_a_bad_model_is_explained_and_the_selection_is_kept(root, model):
    model.will(Raw(401), Raw(401))
    chosen, other = (agentkit.run("bot", "hi") for _ in range(2))
    page = post(root, url(Turn), **ACTION, _selected_action=chosen.pk)
    assert "1 turn will be retried." in page.text
    for typed, words in [("", "required"), (EVIL, "provider:name"), ("cluade:m", "Did you mean 'claude'?")]:
        page = submit(root, url(Turn), page, model=typed)
        assert words in unescape(page.text.partition("errorlist")[2].partition("</ul>")[0])
        assert EVIL not in page.text
        assert fresh(chosen).error["code"] == "authentication_failed"

    assert "Retried 1 turn." in submit(root, url(Turn), page, model=" claude:m ").text
    drain()
    assert fresh(chosen).status == "completed"
    assert chosen.model_calls.last().provider == "claude"
    assert fresh(other).status == "failed"
    assert LogEntry.objects.get().change_message == "Retried on claude:m."


def test_it_needs_the_permission_to_retry_and_a_tenants_own_provider_needs_a_tick(root, configure):
    (turn,) = failed_turns(1)
    viewer = client_of(person("viewer", "view_turn", is_staff=True))
    post(viewer, url(Turn), **ACTION, _selected_action=turn.pk, model="claude:m")
    asked = {**ACTION, "_selected_action": turn.pk, "model": "theirs:m"}
    post(root, url(Turn), **asked, is_tenants_own="on")
    configure(TENANT_SETTINGS="builtins.dict")
    assert 'name="is_tenants_own"' in post(root, url(Turn), **asked).text
    assert fresh(turn).status == "failed"
    post(root, url(Turn), **asked, is_tenants_own="on")
    assert fresh(turn).model == "theirs:m"


@pytest.mark.parametrize(("count", "batch"), [(5, 2), pytest.param(1100, moving.BATCH, marks=pytest.mark.slow)])
def test_selecting_all_of_an_outages_turns_takes_each_once_a_batch_at_a_time(root, monkeypatch, count, batch):
    monkeypatch.setattr(moving, "BATCH", batch)
    superseded, *moved = failed_turns(count)
    agentkit.send(superseded.conversation, "Hello?")
    (unrelated,) = failed_turns(1, "budget_steps")
    path = f"{url(Turn)}?error_code=outage&provider=fake&ended=hour"

    page = post(root, path, **ACTION, select_across=1, _selected_action=superseded.pk)
    assert f"{count} turns will be retried" in page.text
    page = submit(root, path, page, model="claude:m")
    assert "Still to go" in page.text
    # Those that fail again meanwhile are back in the list.
    Turn.objects.filter(model="claude:m").update(status="failed", active=None, error=superseded.error, model="fake:n")
    Turn.objects.filter(model="fake:n").update(completed_at=timezone.now())
    while "Still to go" in page.text:
        page = submit(root, path, page)

    assert f"Retried {count - 1} turns." in page.text
    assert "1 turn was not retried. Only the conversation's latest" in unescape(page.text)
    assert sorted(LogEntry.objects.values_list("object_id", flat=True)) == sorted(turn.pk for turn in moved)
    assert fresh(unrelated).status == "failed"
