from django.contrib.auth.views import LoginView
from django.contrib.staticfiles.views import serve
from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path

from agentkit import Agent, register
from tests.clients.browser.site.pages import LOGIN, chat_page
from tests.project.desk.models import Ticket

register(Agent(name="tickets", access="authenticated", subjects=lambda user: Ticket.objects.filter(owner=user)))
register(Agent(name="editable", access="authenticated", allow_edits=True))


class Login(LoginView):
    def render_to_response(self, context):
        return HttpResponse(Template(LOGIN).render(RequestContext(self.request, context)))


urlpatterns = [
    path("", chat_page),
    path("edits/", chat_page, {"agent": "editable"}),
    path("unrated/", chat_page, {"ratings": False}),
    path("tickets/<id>/", lambda request, id: chat_page(request, "tickets", Ticket.objects.get(pk=id))),
    path("login/", Login.as_view(), name="login"),
    path("api/", include("agentkit.urls")),
    path("chat/", include("agentkit.chat_urls")),
    path("static/<path:path>", serve, {"insecure": True}),
]
