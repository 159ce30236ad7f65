from django.http import HttpResponse
from django.template import RequestContext, Template

PAGE = """{% load agentkit %}<!doctype html>
<html lang="en">
<head><meta name="viewport" content="width=device-width, initial-scale=1"><title>Help</title></head>
<body><main><h1>Help</h1>
{% agentkit_chat agent subject=subject tool_labels=labels ratings=ratings %}</main></body>
</html>"""

LOGIN = """<!doctype html><title>Log in</title>
<form method="post">{% csrf_token %}{{ form }}<button>Log in</button></form>"""


def chat_page(request, agent="worker", subject=None, ratings=True, **url_arguments):
    context = {"agent": agent, "subject": subject, "labels": {"read": "Look it up"}, "ratings": ratings}
    return HttpResponse(Template(PAGE).render(RequestContext(request, context)))
