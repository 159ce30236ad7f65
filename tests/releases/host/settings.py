import json
import os

SECRET_KEY = "tests"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "agentkit", "tests.releases.host"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": json.loads(os.environ["HOST_DATABASE"])}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"] = {"transaction_mode": "IMMEDIATE", "init_command": "PRAGMA synchronous=OFF"}
MEDIA_ROOT = os.environ["HOST_MEDIA_ROOT"]
AGENTKIT = {
    "DEFAULT_MODEL": "openai:scripted",
    "PRICES": {"openai:scripted": {"input": "1", "output": "2"}},
    "SPENDING_CAPS": [{"PER": "owner", "PERIOD": "month", "LIMIT": "100"}],
}
