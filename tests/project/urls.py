from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/", include("agentkit.urls")),
    path("chat/", include("agentkit.chat_urls")),
]
