from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, LogoutView
from django.contrib.staticfiles.urls import staticfiles_urlpatterns
from django.urls import include, path
from django.views.generic import TemplateView
from rest_framework.routers import SimpleRouter

from example_project.shop.api import OrderViewSet
from example_project.shop.models import RETURNS_POLICY
from example_project.shop.views import carrier_webhook

router = SimpleRouter()
router.register("orders", OrderViewSet, basename="order")

TOOL_LABELS = {"order_list": "List orders", "order_retrieve": "Find order", "order_invoice": "Get invoice"}
chat = TemplateView.as_view(template_name="shop/chat.html", extra_context={"tool_labels": TOOL_LABELS})

urlpatterns = [
    path("", login_required(chat), name="chat"),
    path("login/", LoginView.as_view(template_name="shop/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("carrier/webhook/", carrier_webhook, name="carrier-webhook"),
    path(
        "help/returns/",
        TemplateView.as_view(template_name="shop/returns.html", extra_context={"policy": RETURNS_POLICY}),
        name="returns-policy",
    ),
    path("shop/", include(router.urls)),
    path("admin/", admin.site.urls),
    path("chat/", include("agentkit.chat_urls")),  # all that the chat page needs
    path("api/", include("agentkit.urls")),  # for `make demo`, and for trying the REST API
    *staticfiles_urlpatterns(),
]
