from django_tenants.utils import schema_context


def tenant_of(request):
    return request.tenant.schema_name


def in_schema(turn):
    return schema_context(turn.conversation.tenant)
