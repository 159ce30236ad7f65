from django.contrib import admin

from tests.project.desk.models import Person

admin.site.register(Person)
