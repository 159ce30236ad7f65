"""A django-tenants project, which needs a process and a database of its own."""
