"""A stand-in for a parcel carrier. Like a real one, it takes a request at once and calls a webhook when it is done."""

import json

import httpx
from celery import shared_task
from django.conf import settings
from django.urls import reverse
from django.utils.crypto import salted_hmac

SECONDS_A_LABEL = 2


def request_label(order_number: str, reference: str) -> None:
    """The same reference always gives the same label, so it is safe to ask twice."""
    print_label.apply_async((order_number, reference), countdown=SECONDS_A_LABEL)


def signature_of(body: bytes) -> str:
    """A real carrier would sign with a secret that it shares with the shop."""
    return salted_hmac("carrier", body, algorithm="sha256").hexdigest()


@shared_task(autoretry_for=[httpx.HTTPError], retry_backoff=True, ignore_result=True)
def print_label(order_number: str, reference: str) -> None:
    label = {"tracking_number": f"RET-{order_number}-{reference[-4:].upper()}"}
    body = json.dumps({"reference": reference, "label": label}).encode()
    address = settings.SHOP_ADDRESS + reverse("carrier-webhook")
    httpx.post(address, content=body, headers={"X-Signature": signature_of(body)}, trust_env=False).raise_for_status()
