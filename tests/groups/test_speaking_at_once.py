import agentkit
from agentkit.tasks import advance_turn
from tests.groups.stories import group, said, supervise
from tests.support.helpers import assert_sound, drain, fresh, queued


def assigned(cast):
    """A supervisor's turn, and the speeches of its three members, which have yet to run."""
    cast["boss"] = supervise
    turn = agentkit.send(agentkit.start(group("supervisor", ["ann", "bob", "cat"])), "hi")
    for _ in ("the director", "the supervisor", "the director again"):
        advance_turn(*queued())
    return turn, queued()


def test_each_answer_is_in_the_transcript_at_once_and_only_the_last_wakes_the_director(cast):
    turn, (ann, bob, cat) = assigned(cast)
    advance_turn(cat)
    advance_turn(ann)
    assert queued() == []
    assert said(turn.conversation) == ["user: hi", "cat: cat here", "ann: ann here"]

    advance_turn(bob)
    drain()
    assert said(turn.conversation)[1:] == ["cat: cat here", "ann: ann here", "bob: bob here", "boss: Summed up."]
    assert_sound()


def test_an_answer_given_before_a_cancellation_is_kept_and_not_repeated_by_a_retry(cast):
    turn, (ann, *_) = assigned(cast)
    advance_turn(ann)
    agentkit.cancel(turn)
    assert said(turn.conversation) == ["user: hi", "ann: ann here"]

    agentkit.retry(turn)
    drain()
    assert fresh(turn).status == "completed"
    assert said(turn.conversation)[1:] == ["ann: ann here", "bob: bob here", "cat: cat here", "boss: Summed up."]
