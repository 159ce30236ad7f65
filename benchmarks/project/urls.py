from django.contrib import admin
from django.urls import include, path
from rest_framework import generics, permissions, serializers

from benchmarks.project.models import Note


class NoteSerializer(serializers.ModelSerializer):
    class Meta:
        model = Note
        fields = ["id", "text"]


class Notes(generics.CreateAPIView):
    serializer_class = NoteSerializer
    permission_classes = [permissions.IsAuthenticated]


urlpatterns = [path("admin/", admin.site.urls), path("api/", include("agentkit.urls")), path("notes/", Notes.as_view())]
