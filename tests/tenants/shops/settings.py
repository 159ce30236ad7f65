import os

from tests.project import settings as base

SECRET_KEY = "tests"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "agentkit.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MIDDLEWARE = ["django_tenants.middleware.main.TenantMainMiddleware"]

SHARED_APPS = [
    "django_tenants",
    "django.contrib.contenttypes",
    "django.contrib.auth",
    "agentkit",
    "tests.tenants.shops.customers",
]
TENANT_APPS = ["tests.tenants.shops.orders"]
INSTALLED_APPS = [*SHARED_APPS, *TENANT_APPS]
TENANT_MODEL = "customers.Shop"
TENANT_DOMAIN_MODEL = "customers.Domain"
TENANT_LIMIT_SET_CALLS = os.environ["SHOPS_LIMIT_SET_CALLS"] == "True"

DATABASES = {"default": {**base.database, "ENGINE": "django_tenants.postgresql_backend"}}
DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
CELERY_BROKER_URL = base.CELERY_BROKER_URL
AGENTKIT = {
    **base.AGENTKIT,
    "TENANT_RESOLVER": "tests.tenants.shops.hooks.tenant_of",
    "TURN_CONTEXT": "tests.tenants.shops.hooks.in_schema",
}
