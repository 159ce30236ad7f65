"""Asking for the admin's pages, and reading them."""

import re
from html import unescape

from django.utils.html import strip_tags

EVIL = "<script>alert(1)</script>"


def url(model, pk=None):
    return f"/admin/agentkit/{model._meta.model_name}/" + (f"{pk}/change/" if pk else "")


def post(client, path, **data):
    return client.post(path, data, format="multipart", follow=True)


def table_in(response):
    """The text of each cell in the page's own tables, without their headings."""
    content = re.sub(r"(?s)<thead>.*?</thead>", "", response.text.partition('id="content"')[2])
    rows = [re.findall(r"(?s)<t[dh]\b[^>]*>(.*?)</t[dh]>", row) for row in re.findall(r"(?s)<tr.*?</tr>", content)]
    return [[" ".join(unescape(strip_tags(cell)).split()) for cell in row] for row in rows]
