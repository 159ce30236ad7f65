import os

import django


def set_up(database):
    os.environ["DJANGO_SETTINGS_MODULE"] = "example_project.settings"
    for name in ("DATABASE_URL", "AGENTKIT_MODEL"):
        os.environ.pop(name, None)
    from django.conf import settings

    settings.DATABASES["default"]["NAME"] = database
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    django.setup()
