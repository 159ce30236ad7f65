"""Moving tools' files from the database, where they committed with their results, to storage.

A file can be read from either place, so nothing is lost if this fails. Its row names a path before anything is written
there, and each try has a new one. So there is no file in storage that no row leads to, and none is written twice.
"""

from datetime import timedelta

from django.core.files.base import ContentFile

from agentkit.engine.locks import locked_turn
from agentkit.engine.turn_context import project_code
from agentkit.logs import report
from agentkit.models import Attachment
from agentkit.models.attachment import FilePart
from agentkit.models.fields import DatabaseNow
from agentkit.sql import pools

# A file that is still in the database after this long has been left behind, by a crash or by a storage that was down.
LEFT_BEHIND_AFTER = timedelta(minutes=10)
MOST_LEFT_BEHIND = 20


def move_files_of(turn_id: str) -> None:
    """And some that other turns have left behind, since no sweep looks for those."""
    staged = Attachment.objects.filter(pk__in=FilePart.objects.values("attachment")).order_by("staged_at")
    try:
        own = staged.filter(turn=turn_id, path="")
        left_behind = staged.filter(staged_at__lte=DatabaseNow() - LEFT_BEHIND_AFTER)[:MOST_LEFT_BEHIND]
        for rows in (own, left_behind):
            for pk in list(rows.values_list("pk", flat=True)):
                _move(pk)
    except Exception as error:
        report(error, "A tool's file could not be moved to storage, and stays in the database for now")


def _move(pk: str) -> None:
    attachment = Attachment.objects.select_related("turn__conversation").filter(pk=pk).first()
    if attachment is None or (data := attachment.staged_bytes) is None:
        return
    if attachment.path and not _discard_earlier_try(attachment):
        return
    if not _note(attachment, Attachment.new_path()):
        return
    pools.release()  # storage may be slow
    with project_code(attachment.turn):  # it may be a tenant's own
        saved = Attachment.storage().save(attachment.path, ContentFile(data))
    if not _note(attachment, saved, is_stored=True):
        with project_code(attachment.turn):
            Attachment.storage().delete(saved)


def _discard_earlier_try(attachment: Attachment) -> bool:
    """First it is kept from finishing, in case it is only slow. The row names its path until the file has gone."""
    if not _note(attachment, attachment.path):
        return False
    pools.release()
    with project_code(attachment.turn):
        attachment.delete_from_storage()
    return True


def _note(attachment: Attachment, path: str, *, is_stored: bool = False) -> bool:
    """Unless it has been deleted, or another try has written since. The lock is the one that a deletion takes."""
    with locked_turn(attachment.turn_id) as turn:
        staged_at = turn.conversation.locked_at if turn and not is_stored else None
        row = Attachment.objects.filter(pk=attachment.pk, path=attachment.path, staged_at=attachment.staged_at)
        if not row.update(path=path, staged_at=staged_at):
            return False
        if is_stored:
            FilePart.objects.filter(attachment=attachment).delete()
    attachment.path = path
    attachment.staged_at = staged_at
    return True
