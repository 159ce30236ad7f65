from io import StringIO

import pytest
from django.core.management import CommandError, call_command

import agentkit
from agentkit.models import ReplayRun, Turn
from tests.support.provider import Raw, call


def replay_turns(*arguments):
    call_command("replay_turns", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


@pytest.fixture
def turns(stored, owner, agent):
    agent(name="other")
    turns = [stored("One."), stored("Two."), agentkit.run("other", "hi", owner=owner, tenant="acme")]
    agentkit.rate(turns[0], -1, by=owner)
    agentkit.rate(turns[1], 1, by=owner)
    Turn.objects.filter(pk=turns[0].pk).update(created_at="2020-01-15T12:00Z")
    return turns


@pytest.mark.parametrize(
    ("arguments", "chosen"),
    [
        ("", [2, 1, 0]),
        ("--agent bot", [1, 0]),
        ("--rating bad", [0]),
        ("--rating -1", [0]),
        ("--rating any --since 2020-01-16", [1]),
        ("--until 2020-01-15", [0]),
        ("--tenant acme", [2]),
        ("--limit 2", [2, 1]),
    ],
)
def test_it_picks_turns_newest_first(turns, arguments, chosen):
    replay_turns(*arguments.split())
    assert [result.original for result in ReplayRun.objects.get().results.all()] == [turns[each] for each in chosen]


def test_it_shows_progress_a_table_and_the_turns_that_differ(turns, model):
    verdict = '{"reason": "Yes.", "passed": true}'
    model.will(call("\x1b[2Jread"), "Done.", verdict, Raw(400, {"error": {"message": "No."}}), "Done.", verdict)

    shown = replay_turns("--with-agent=bot", "--scorer=tests.evaluation.conftest.breaks", "--judge=Polite?")

    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "1 of 3" in lines
    assert "3 of 3" in lines
    assert "same_calls 33.3% 3 0" in lines
    assert "breaks - 0 3" in lines
    assert "judge 66.7% 3 0 the opinion of fake:m" in lines
    assert f"{turns[2].pk}: no calls -> \ufffd[2Jread" in lines
    assert "1 did not finish (bad_request)" in shown
    assert turns[0].pk not in shown


def test_it_exits_with_1_only_below_a_threshold(turns, model):
    model.will(call("read"), "Done.")
    replay_turns("--agent=bot", "--fail-under=50%")

    model.will(call("read"), "Done.")
    with pytest.raises(CommandError, match=r"same_calls is 0\.5, which is under 0\.51") as raised:
        replay_turns("--agent=bot", "--fail-under=0.51")
    assert raised.value.returncode == 1


def test_neither_a_broken_scorer_nor_an_empty_choice_passes_the_gate(turns):
    with pytest.raises(CommandError, match="breaks has no values"):
        replay_turns("--scorer=tests.evaluation.conftest.breaks", "--fail-under=breaks=0")
    with pytest.raises(CommandError, match="No turn"):
        replay_turns("--agent=nobody", "--fail-under=0.5")


def test_replays_that_fail_pass_no_gate_whatever_a_scorer_makes_of_them(turns, model):
    model.default = Raw(404, {"error": {"message": "No such model."}})
    with pytest.raises(CommandError, match="is_short is 0,"):
        replay_turns("--scorer=tests.evaluation.conftest.is_short", "--fail-under=is_short=0.9")


def test_it_can_leave_the_work_to_the_workers(turns, worker):
    assert "0 of 3 differ" in replay_turns("--workers")
    assert ReplayRun.objects.get().is_for_workers


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--fail-under 90", "such as 0.9"),
        ("--fail-under same_call=1", "Did you mean 'same_calls'"),
        ("--fail-under nan", "such as 0.9"),
        ("--with-agent bott", "Did you mean 'bot'"),
        ("--with-model gpt", "provider:name"),
        ("--since 15/01/2020", "is not a day"),
        ("--limit 0", "at least 1"),
        ("--max-cost 5$", "amount of US dollars"),
        ("--scorer nothing", "can't be imported"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_spent(stored, arguments, words):
    stored("Hello.")
    with pytest.raises(CommandError, match=words):
        replay_turns(*arguments.split())
    assert not ReplayRun.objects.exists()


def test_a_dry_run_only_counts(turns):
    assert replay_turns("--dry-run") == "Dry run: 3 turns would be replayed.\n"
    assert not ReplayRun.objects.exists()
