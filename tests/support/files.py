"""Sample files, tools that give them, and what is in storage."""

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from agentkit import Source, ToolOutput

PNG = b"\x89PNG\r\n\x1a\n picture"
PDF = b"%PDF-1.7 document"
CSV = "name,total\r\nZoë,5\r\n".encode("cp1252")


def stored_files():
    return set(default_storage.listdir("agentkit")[1]) if default_storage.exists("agentkit") else set()


def export():
    return ToolOutput("One row.", files=[ContentFile(CSV, "rows.csv")], sources=[Source(title="Help", url="/help/7/")])


def chart():
    return ToolOutput("A chart.", files=[ContentFile(PNG, "chart.png")])
