import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import tool
from agentkit.evaluation import replay
from agentkit.models import ReplayRun, Turn
from tests.admin.pages import EVIL
from tests.conftest import client_of, person
from tests.support.helpers import drain
from tests.support.provider import call

TURNS = "/admin/agentkit/turn/"


@tool
def pay(note: str) -> str:
    return note


def text_of(response):
    assert response.status_code == 200
    return " ".join(re.sub(r"<[^>]*>", " ", response.content.decode()).split())


def replay_with(client, turns, **fields):
    data = {"action": "replay", "_selected_action": [turn.pk for turn in turns], **fields}
    return client.post(TURNS, data, format="multipart")


def test_a_selection_is_replayed_by_the_workers_and_shown_with_its_differences_first(agent, root, model, owner):
    agent(pay, name="v2")
    turns = [agentkit.run("bot", said, owner=owner) for said in ("question one", f"question two {EVIL}", "three")]
    assert "3 turns will be replayed" in text_of(replay_with(root, turns))

    def reply(prompt):
        if "judge" in prompt.system:
            return f'{{"reason": "Because {EVIL}", "passed": true}}'
        return call("pay", note=EVIL) if "two" in prompt.texts("user")[0] and not prompt.results else EVIL

    model.default = reply
    page = replay_with(root, turns, agent="v2", model="chat:new", question="Polite?").url
    assert "0 of 3 have been scored" in text_of(root.get(page))
    drain()

    response = root.get(page)
    shown = text_of(response)
    assert "1 of 3 differ" in shown
    assert shown.index("different question two") < shown.index("same calls three") < shown.index("question one")
    assert "No such call pay not run" in shown
    assert "bot · fake:m" in shown
    assert "v2 · chat:new" in shown
    assert "judge: yes (the opinion of fake:m)" in shown
    assert EVIL not in response.content.decode()
    assert "3 of 3 scored. Different: 1." in text_of(root.get("/admin/agentkit/replayrun/"))
    assert root.get(f"{TURNS}{ReplayRun.objects.get().results.first().turn_id}/change/").status_code == 200


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"model": "fak:m"}, "Did you mean"),
        ({"model": "", "max_cost": "1e20"}, "at most"),
        ({"model": "m"}, "provider"),
    ],
)
def test_a_slip_in_the_form_starts_nothing(root, fields, words):
    assert words in text_of(replay_with(root, [agentkit.run("bot", "hi")], **fields))
    assert not ReplayRun.objects.exists()


def test_starting_seeing_and_deleting_a_replay_each_take_a_permission():
    turn = agentkit.run("bot", "hi")
    run = replay([turn])
    page = f"/admin/agentkit/replayrun/{run.pk}/change/"
    delete = {"action": "discard", "_selected_action": [run.pk]}
    blind = client_of(person("blind", "view_replayrun", is_staff=True))
    reader = client_of(person("reader", "view_replayrun", "view_turn", is_staff=True))
    keeper = client_of(person("keeper", "view_replayrun", "view_turn", "delete_replayrun", is_staff=True))

    assert blind.get(page).status_code == 403
    assert reader.get(page).status_code == 200
    replay_with(reader, [turn], model="")
    reader.post("/admin/agentkit/replayrun/", delete, format="multipart")
    assert list(ReplayRun.objects.all()) == [run]

    keeper.post("/admin/agentkit/replayrun/", delete, format="multipart")
    assert not ReplayRun.objects.exists()
    assert list(Turn.objects.all()) == [turn]


def test_the_page_takes_the_same_queries_however_many_turns_it_shows(root):
    def queries_for(count):
        run = replay([agentkit.run("bot", "hi") for _ in range(count)])
        with CaptureQueriesContext(connection) as queries:
            assert root.get(f"/admin/agentkit/replayrun/{run.pk}/change/").status_code == 200
        return len(queries)

    queries_for(1)
    assert queries_for(4) == queries_for(1)


def test_ratings_are_shared_out_by_agent_and_model_and_each_count_leads_to_its_turns(root, owner):
    turns = [agentkit.run("bot", "hi", owner=owner, model=model) for model in ("fake:a", "fake:a", "fake:b", "fake:b")]
    for turn, value in zip(turns, (1, -1, 1), strict=False):
        agentkit.rate(turn, value, by=owner, comment=EVIL if value < 0 else "")

    response = root.get("/admin/agentkit/ratingspage/")

    assert "bot 2 1 67% " in text_of(response)
    assert "bot fake:a 1 1 50% bot fake:b 1 0 100%" in text_of(response)
    assert EVIL not in response.content.decode()
    good_on_a = root.get(response.context["by_model"][0]["good"]["url"])
    assert list(good_on_a.context["cl"].result_list) == [turns[0]]
    assert list(root.get(TURNS, {"rating": "bad"}).context["cl"].result_list) == [turns[1]]
    assert client_of(person("other", is_staff=True)).get("/admin/agentkit/ratingspage/").status_code == 403


def test_staff_still_read_what_an_edit_withdrew(root, chat):
    agentkit.run(chat, "second thoughts", replaces=agentkit.run(chat, "first thoughts"))

    for page in (f"conversation/{chat.pk}/change", f"inboxpage/{chat.pk}"):
        shown = text_of(root.get(f"/admin/agentkit/{page}/"))
        assert "first thoughts Withdrawn by an edit" in shown
        assert "second thoughts Withdrawn" not in shown
