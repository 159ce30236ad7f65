"""The released code and this checkout's, taking turns on one database."""

import pytest

pytestmark = pytest.mark.slow

# What `leave_work` must come to, whichever code began it and whichever carried it on.
TURNS = {
    "finished": ["completed: did finished \N{PARTY POPPER}"],
    "approved": ["completed: did approved"],
    "denied": ["completed: no result"],
    "approved, but not yet run": ["completed: did approved late"],
    "waiting for approval, with a turn queued": ["completed: did waiting", "completed: did queued"],
    "waiting for a child": ["completed: did child"],
    "killed in an external tool": ["completed: no result"],
    "killed in an atomic tool": ["completed: did atomic"],
    "killed in a model call": ["completed: did before the model"],
    "group, killed in its second speech": ["completed: did Bob"],
    "group that counts turns": ["completed: Noted.", "completed: Noted."],
    "pending": ["completed: did pending"],
    "summary, file, memory and board": [
        "completed: Noted.",
        "completed: from the summary, from memory, from the board",
    ],
}
EFFECTS = [
    *("finished \N{PARTY POPPER}", "approved", "approved late", "waiting", "queued", "child"),
    *("external", "atomic", "before the model", "Ann", "Bob", "pending"),
]
CARRIED_ON = {
    "turns": TURNS,
    "effects": dict.fromkeys(EFFECTS, 1),
    "files": ["A stored file."],
    "interrupted": ["external"],
    "unended": 0,
    "reserved": 0,
}


def cells(tables):
    return {
        (table, pk, column): value
        for table, rows in tables.items()
        for pk, row in rows.items()
        for column, value in row.items()
    }


def test_the_pinned_digest_is_that_of_the_released_commit(release, released_checkout):
    assert release.digest_in(released_checkout) == release.digest


def test_every_row_that_a_release_stored_opens_unchanged_after_migrating(old, new):
    stored = old("migrate", "leave_work", "rows")
    assert [table for table, rows in stored.items() if not rows] == []

    opened = cells(new("migrate", "rows"))

    assert {place: opened.get(place) for place in cells(stored)} == cells(stored)


def test_turns_that_a_release_left_carry_on_after_migrating_with_each_effect_once(old, new):
    old("migrate", "leave_work")

    assert new("migrate", "carry_on", "outcomes") == CARRIED_ON


def test_during_a_deploy_a_release_carries_on_turns_that_the_new_code_left(old, new):
    new("migrate", "leave_work")

    assert old("carry_on", "outcomes") == CARRIED_ON


def test_during_a_deploy_a_release_starts_turns_on_the_new_schema_and_the_new_code_carries_them_on(old, new):
    new("migrate")
    old("leave_work")

    assert new("carry_on", "outcomes") == CARRIED_ON


def test_during_a_deploy_a_release_deletes_users_and_conversations_that_the_new_code_wrote(old, new):
    """Its cascades know nothing of newer tables, so a foreign key from one of those must not stand in their way."""
    new("migrate", "leave_work")

    old("delete_approver", "delete_conversations")

    kept = {title: turns for title, turns in TURNS.items() if title not in ("approved", "waiting for a child")}
    assert new("carry_on", "outcomes")["turns"] == kept
    left = old("delete_users", "rows")
    assert {table for table, rows in left.items() if rows} == {"agentkit_modelcall", "agentkit_spendingcounter"}


def test_a_file_that_a_release_stored_is_read_and_downloaded_and_a_repeat_of_it_is_known(old, new):
    old("migrate", "send_spreadsheet")

    assert new("migrate", "send_spreadsheet", "files") == [["Kettle;£12".encode().hex()] * 2]


def test_during_a_deploy_a_release_reads_a_file_that_the_new_code_converted(old, new):
    new("migrate", "send_spreadsheet")

    assert old("send_spreadsheet", "files") == [["Kettle;£12".encode().hex()] * 2]


def test_decisions_that_a_release_took_are_put_on_record(old, new):
    old("migrate", "leave_work")

    assert new("migrate", "decisions") == ["approver approved refund"] * 2 + ["approver denied refund"]


def test_boards_that_a_release_tied_to_a_strangers_group_are_freed(old, new):
    old("migrate", "name_boards")

    assert new("migrate", "boards_that_outlive_groups") == ["None", "maker elsewhere", "stranger"]


def test_during_a_deploy_a_release_leaves_a_replay_alone_and_so_runs_none_of_its_tools(old, new):
    new("migrate", "start_replay")

    assert old("try_pending_turns") == {"statuses": ["completed", "waiting", "pending"], "effects": 1}
