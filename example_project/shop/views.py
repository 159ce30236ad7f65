import json

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseForbidden
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

import agentkit
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import ToolExecution
from example_project.shop import carrier


@csrf_exempt
@require_POST
def carrier_webhook(request: HttpRequest) -> HttpResponse:
    # The customer can see the reference too, so it proves nothing. The signature does.
    if not constant_time_compare(request.headers.get("X-Signature", ""), carrier.signature_of(request.body)):
        return HttpResponseForbidden()
    event = json.loads(request.body)
    try:
        agentkit.resolve(event["reference"], event["label"])
    except InvalidInput as error:
        return HttpResponseBadRequest(str(error), content_type="text/plain")
    except Conflict as error:
        # Unless an earlier answer may yet be dropped, the carrier should not send this again.
        return HttpResponse(status=503 if error.code == "answer_unchecked" else 204)
    except ToolExecution.DoesNotExist:
        return HttpResponse(status=410)
    return HttpResponse(status=204)
