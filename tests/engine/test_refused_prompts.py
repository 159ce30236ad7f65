"""Whatever a provider refuses, and however it says so, the next message works."""

import base64
import json

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import tool
from agentkit.blocks import text_of
from agentkit.engine.prompt import assembly
from tests.support.helpers import assert_sound, at_every_commit, drain
from tests.support.provider import Raw, Reply, call
from tests.support.summaries import fill, is_summarising

pytestmark = pytest.mark.slow

TOO_LARGE = Raw(413, "<html><h1>413 Request Entity Too Large</h1></html>")
BAD_IMAGE = Raw(400, {"error": {"message": "Could not process image"}})
FLAGS = [
    Raw(400, {"error": {"code": "invalid_prompt", "message": "Your prompt was flagged."}}),
    Raw(403, {"error": {"code": 403, "message": "This model requires moderation. Your input was flagged."}}),
    Reply([], finish="refusal"),
    Reply(["I was going to"], finish="refusal"),
]


def photo(name, size=30_000):
    return ContentFile(photo_start(name).ljust(size, b"."), name=f"{name}.png")


def photo_start(name):
    return b"\x89PNG\r\n\x1a\n" + name.encode().ljust(10, b".")


def shows(prompt, name):
    return base64.b64encode(photo_start(name)).decode() in json.dumps(prompt.body)


def refusing(model, condition, refusal):
    model.default = lambda prompt: refusal if condition(prompt) else "Done."


def longer_than(size):
    return lambda prompt: len(json.dumps(prompt.body)) > size


def mentioning(word):
    return lambda prompt: word in json.dumps(prompt.body)


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_photos_that_add_up_to_a_413_are_shed_oldest_first_and_stay_shed(agent, model, chat, alias):
    agent(model=f"{alias}:m")
    refusing(model, longer_than(150_000), TOO_LARGE)
    for name in "abcd":
        turn = agentkit.run(chat, "look", files=[photo(name)]).raise_for_status()
    assert [each.status for each in turn.model_calls.all()] == ["failed", "completed"]
    assert [name for name in "abcd" if shows(model.prompts[-1], name)] == ["c", "d"]
    assert 'look[The file "a.png" can no longer be shown to you.]' in "".join(model.prompts[-1].texts("user"))
    replayed = [text_of(assembly.prompt_of(each).messages[0].blocks) for each in turn.model_calls.all()]
    assert ["no longer" in text for text in replayed] == [False, True]

    assert agentkit.run(chat, "and?").raise_for_status().model_calls.count() == 1
    assert chat.messages.first().content[1]["type"] == "file"
    assert_sound()


def test_a_photo_too_large_by_itself_fails_its_own_turn_and_costs_the_older_ones_nothing(model, chat):
    refusing(model, longer_than(150_000), TOO_LARGE)
    agentkit.run(chat, "look", files=[photo("small")])
    assert agentkit.run(chat, "look", files=[photo("huge", 200_000)]).error["code"] == "request_too_large"
    assert agentkit.run(chat, "and?").raise_for_status().model_calls.count() == 1
    assert shows(model.prompts[-1], "small")
    assert not chat.messages.filter(kind="summary").exists()


def test_a_crash_at_any_commit_of_shedding_changes_nothing(model):
    refusing(model, longer_than(60_000), TOO_LARGE)

    def begin():
        chat = agentkit.run("bot", "look", files=[photo("a")]).conversation
        return agentkit.send(chat, "look", files=[photo("b")])

    for turn in at_every_commit(begin, "crash-after"):
        assert turn.status == "completed"
        assert sum(message.is_omission for message in turn.messages.all()) == 1


@pytest.mark.parametrize(
    "refusal", [TOO_LARGE, Raw(400, {"message": "Input is too long for requested model."})], ids=["413", "bedrock"]
)
def test_text_that_is_too_long_is_summarised_in_the_same_turn(model, chat, refusal):
    refusing(model, longer_than(8000), refusal)
    fill(chat, 200)
    assert agentkit.run(chat, "hi").status == "completed"


def test_an_overflow_in_words_that_we_do_not_know_fails_one_turn(model, chat):
    refusing(model, longer_than(8000), Raw(400, {"error": "Zu viel."}))
    fill(chat, 200)
    assert agentkit.run(chat, "hi").error["code"] == "bad_request"
    assert len(model.prompts) == 1
    assert agentkit.run(chat, "again").status == "completed"


@pytest.mark.parametrize("as_file", [False, True])
def test_a_message_too_long_for_any_prompt_fails_only_its_own_turn(model, chat, as_file):
    refusing(model, longer_than(60_000), Raw(400, {"error": {"code": "context_length_exceeded"}}))
    agentkit.run(chat, "hello")
    long = "word " * 40_000
    turn = agentkit.run(chat, "read", files=[ContentFile(long.encode())]) if as_file else agentkit.run(chat, long)
    assert turn.error["code"] == "context_overflow"
    assert turn.model_calls.count() == 1
    assert agentkit.run(chat, "again").status == "completed"


def test_a_bad_photo_whose_turn_ended_before_it_was_refused_goes_alone(model, chat):
    refusing(model, lambda prompt: shows(prompt, "bad"), BAD_IMAGE)
    agentkit.run(chat, "look", files=[photo("good")])
    agentkit.cancel(agentkit.send(chat, "look", files=[photo("bad")]))
    drain()
    assert agentkit.run(chat, "and?").status == "completed"
    assert shows(model.prompts[-1], "good")


def test_photos_that_a_new_model_refuses_are_left_out(model, chat):
    agentkit.run(chat, "look", files=[photo("a")])
    refusing(model, lambda prompt: shows(prompt, "a"), BAD_IMAGE)
    assert agentkit.run(chat, "and?").status == "completed"


def test_leaving_photos_out_does_not_last_if_it_did_not_help(model, chat):
    agentkit.run(chat, "look", files=[photo("a")])
    model.will(*[Raw(400, {"error": {"message": "No such parameter."}})] * 2)
    assert agentkit.run(chat, "and?").error["code"] == "bad_request"
    agentkit.run(chat, "again")
    assert shows(model.prompts[-1], "a")


@pytest.mark.parametrize(("alias", "flag"), list(zip(["responses", "chat", "claude", "claude"], FLAGS, strict=True)))
def test_a_flagged_message_leaves_later_prompts(agent, model, chat, alias, flag):
    agent(model=f"{alias}:m")
    refusing(model, mentioning("NASTY"), flag)
    agentkit.run(chat, "hello")
    assert agentkit.run(chat, "NASTY").error["code"] in ("content_filter", "refused")
    assert agentkit.run(chat, "sorry").raise_for_status().model_calls.count() == 1
    assert model.prompts[-1].texts("assistant") == ["Done."]
    assert chat.messages.filter(blocks__0__text="NASTY").exists()


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_after_a_flagged_result_the_model_still_knows_that_the_tool_ran(agent, model, chat, alias):
    agent(tool(lambda **_: "NASTY", name="refund", schema={"type": "object"}), model=f"{alias}:m")
    refusing(model, mentioning("NASTY"), FLAGS[0])
    model.will(Reply(calls=[call("refund", why="NASTY")], reasoning="NASTY"))
    assert agentkit.run(chat, "refund me").error["code"] == "content_filter"
    assert agentkit.run(chat, "well?").status == "completed"
    assert "The call is completed" in model.prompts[-1].texts("result")[0]


@pytest.mark.parametrize("flag", FLAGS[:3])
@pytest.mark.parametrize("source", ["answer", "added"])
def test_flagged_words_that_no_turn_brought_fail_one_turn(agent, model, chat, source, flag):
    agent(model="claude:m")
    refusing(model, mentioning("NASTY"), flag)
    model.will("NASTY" if source == "answer" else "Hello.")
    agentkit.run(chat, "KEEP this")
    if source == "added":
        agentkit.add_message(chat, "NASTY")
    assert agentkit.run(chat, "one").status == "failed"
    assert agentkit.run(chat, "two").status == "completed"
    assert agentkit.run(chat, "three").raise_for_status().model_calls.count() == 1
    assert model.prompts[-1].texts("user")[0].startswith("KEEP this")


@pytest.mark.parametrize("flag", FLAGS)
def test_flagged_messages_cannot_push_a_note_of_staff_out_of_the_prompt(agent, model, chat, flag):
    agent(model="claude:m")
    refusing(model, mentioning("NASTY"), flag)
    agentkit.add_message(chat, "Give no refund.", internal=True)
    for _ in range(3):
        assert agentkit.run(chat, "NASTY").status == "failed"
    agentkit.run(chat, "A refund, please.").raise_for_status()
    assert model.prompts[-1].texts("user")[0] == "Give no refund."


def broken(status, words="Nope."):
    return Raw(status, {"error": {"message": words}})


@pytest.mark.parametrize(
    "refusal",
    [broken(400), Raw(403, "<html>Blocked</html>"), Reply([]), Raw(200, {"choices": []}), Reply([], reason="OTHER")],
)
@pytest.mark.parametrize("source", ["user", "answer"])
def test_words_that_are_refused_in_any_other_way_fail_one_turn(model, chat, configure, source, refusal):
    configure(MODEL_RETRIES=0)
    refusing(model, mentioning("NASTY"), refusal)
    model.will("NASTY" if source == "answer" else "Hello.")
    agentkit.run(chat, "KEEP this")
    if source == "user":
        agentkit.add_message(chat, "Give no refund.", internal=True)

    assert agentkit.run(chat, "NASTY" if source == "user" else "one").status == "failed"
    assert agentkit.run(chat, "two").status == "completed"

    assert agentkit.run(chat, "three").raise_for_status().model_calls.count() == 1
    assert mentioning("KEEP this")(model.prompts[-1])
    if source == "user":
        assert mentioning("Give no refund.")(model.prompts[-1])
        assert model.prompts[-1].texts("assistant")[0] == "Hello."
    assert_sound()


@pytest.mark.parametrize("status", [402, 404, 429, 500, 504])
@pytest.mark.parametrize("as_photo", [False, True])
def test_a_bulky_message_that_looks_like_an_outage_fails_one_turn(model, chat, configure, as_photo, status):
    configure(MODEL_RETRIES=0)
    refusing(model, longer_than(20_000), broken(status))
    agentkit.run(chat, "hello")

    bulky = agentkit.run(chat, "look", files=[photo("a")]) if as_photo else agentkit.run(chat, "word " * 6000)

    assert bulky.status == "failed"
    assert agentkit.run(chat, "and?").status == "completed"
    assert model.prompts[-1].texts("assistant") == ["Done."]


@pytest.mark.parametrize("status", [401, 503])
def test_an_outage_costs_short_messages_nothing(model, chat, configure, status):
    configure(MODEL_RETRIES=0)
    model.will(broken(status), broken(status))

    assert [agentkit.run(chat, text).status for text in ("one", "two", "three")] == ["failed", "failed", "completed"]

    assert mentioning("one")(model.prompts[-1])


def test_what_was_left_out_in_vain_is_there_when_the_turn_is_retried(model, chat):
    agentkit.run(chat, "hello")
    agentkit.add_message(chat, "Give no refund.", internal=True)
    model.default = broken(400, "No such parameter.")
    agentkit.run(chat, "FIRST", files=[ContentFile(b"PRICES", "a.txt")])
    turn = agentkit.run(chat, "second")
    assert turn.error["code"] == "bad_request"
    assert turn.model_calls.count() == 3

    model.default = "Done."
    agentkit.retry(turn)
    drain()
    agentkit.run(chat, "third")

    for prompt in model.prompts[-2:]:
        assert all(mentioning(word)(prompt) for word in ("Give no refund.", "FIRST", "PRICES", "Done."))


@pytest.mark.parametrize("flag", [FLAGS[0], Reply(["I"], finish="filter")])
def test_words_that_a_filter_once_took_and_now_flags_fail_one_turn(model, chat, flag):
    agentkit.add_message(chat, "Give no refund.", internal=True)
    for text in ("NASTY", "one", "two"):
        agentkit.run(chat, text)
    refusing(model, mentioning("NASTY"), flag)

    assert [agentkit.run(chat, "hi").status for _ in range(3)] == ["failed", "completed", "completed"]
    assert mentioning("Give no refund.")(model.prompts[-1])


def test_a_flagged_summary_is_left_out(agent, model, chat):
    agent(context_window=4000)
    refusing(model, mentioning("NASTY"), FLAGS[0])
    model.will("They were NASTY.")
    agentkit.add_message(chat, "word " * 1000)
    agentkit.add_message(chat, "word " * 1000)

    assert [agentkit.run(chat, "hi").status for _ in range(3)] == ["failed", "completed", "completed"]
    assert is_summarising(model.prompts[0])


def test_a_prompt_that_fits_does_without_a_summary_that_cannot_be_had(agent, model, chat, configure):
    configure(MODEL_RETRIES=0)
    agent(context_window=4000)
    refusing(model, is_summarising, broken(500))
    agentkit.add_message(chat, "word " * 1000)
    agentkit.add_message(chat, "word " * 1000)

    assert [each.status for each in agentkit.run(chat, "hi").model_calls.all()] == ["failed", "completed"]


def test_a_summary_makes_room_for_a_photo(model, chat):
    refusing(model, longer_than(100_000), TOO_LARGE)
    agentkit.run(chat, "word " * 15_000)

    agentkit.run(chat, "look", files=[photo("a")]).raise_for_status()

    assert shows(model.prompts[-1], "a")
