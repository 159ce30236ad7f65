"""The addresses that chat clients are given for files."""

from typing import Any

from agentkit.streaming.encoders.base import LinkTo


def to_files(request: Any, *, levels_up: int) -> LinkTo:
    """Relative to the request's route, so that they keep whatever prefix the API is mounted under."""
    folder = request.build_absolute_uri(f"{'../' * levels_up}attachments/")
    return lambda file_id: f"{folder}{file_id}/"
