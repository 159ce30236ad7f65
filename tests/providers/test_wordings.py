"""Providers' refusals, in their own words."""

import json

import pytest

import agentkit
from tests.support.helpers import drain, fresh
from tests.support.provider import Raw
from tests.support.troubles import parked_for

pytestmark = pytest.mark.slow

FLAGGED = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
VLLM = (
    "'max_tokens' or 'max_completion_tokens' is too large: {}. This model's maximum context length is 8192 tokens "
    "and your request has 7000 input tokens."
)
SPLIT = "This model's maximum context length is 4097 tokens. However, you requested 9000 tokens ({} in the completion)."
MINUTE = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 14368, please reduce it."

CASES = {
    "context_overflow": [
        (400, "Input is too long for requested model."),
        (413, "Prompt too long"),
        (500, "the request exceeds the available context size, try increasing it"),
        (500, "Context size has been exceeded."),
        (400, "prompt too long; exceeded max context length by 12 tokens"),
        (400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens."),
        (403, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        (400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        (400, "prompt token count of 70000 exceeds the limit of 64000"),
        (400, "invalid params, context window exceeds limit"),
        (400, "Your request exceeded model token limit: 262144"),
        (400, "Range of input length should be [1, 30720]"),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
        (400, "Input tokens exceed the configured limit of 272000 tokens."),
        (400, VLLM.format(2000)),
        (400, SPLIT.format(500)),
        (400, {"code": "invalid_prompt", "message": "Your input exceeds the context window of this model."}),
    ],
    "request_too_large": [
        (413, "<html>413</html>"),
        (413, {"code": "rate_limit_exceeded", "message": MINUTE}),
        (429, MINUTE),
        (400, "Request payload size exceeds the limit: 20971520 bytes."),
        (400, "Too much media: 0 document pages + 103 images > 100"),
        (400, "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels"),
        (400, "Invalid 'input[0].content': string too long."),
    ],
    "bad_request": [
        (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 6206848 bytes > 5242880 bytes"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (404, "No endpoints found that support image input"),
        (400, "max_tokens is too large: 100000. This model supports at most 16384 completion tokens."),
        (400, "`max_tokens` must be less than or equal to `8192`, which is less than the `context_window`"),
        (400, VLLM.format(8192)),
        (400, SPLIT.format(8900)),
        (400, "Invalid 'user': string too long."),
        (400, {"code": "invalid_prompt", "message": "Invalid Responses API request"}),
        (422, {"detail": [{"msg": "Extra inputs are not permitted", "input": "Why is my prompt too long?"}]}),
    ],
    "rate_limited": [
        (429, "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5034, Requested 1443."),
        (400, "ThrottlingException: Too many tokens, please wait before trying again."),
    ],
    "content_filter": [
        (400, {"code": "invalid_prompt", "message": FLAGGED}),
        (400, {"code": "bio_policy"}),
        (403, {"message": "m requires moderation", "metadata": {"flagged_input": "my credit balance is too low"}}),
        (400, {"innererror": {"code": "ResponsibleAIPolicyViolation"}}),
        (400, "Output blocked by content filtering policy"),
    ],
    "authentication_failed": [(403, "Your account was flagged, and this key is disabled.")],
    "malformed_reply": [
        (400, {"code": "tool_use_failed", "failed_generation": "insufficient_quota: the prompt is too long"}),
        (400, {"code": "json_validate_failed"}),
        (400, {"code": "output_parse_failed"}),
        (500, "error parsing tool call: raw='{'"),
    ],
    "quota_exceeded": [
        (400, "You have reached your specified API usage limits."),
        (400, "You have reached your specified workspace API usage limits."),
        (429, {"code": "organization_usage_limit_exceeded"}),
        (400, {"code": "billing_hard_limit_reached"}),
    ],
    "model_not_found": [(400, {"type": "invalid_model", "message": "Invalid model: m"})],
}


@pytest.mark.parametrize(("code", "status", "error"), [(code, *case) for code in CASES for case in CASES[code]])
def test_a_refusal_is_known_by_its_words(model, code, status, error):
    model.will(Raw(status, {"error": {"message": error} if isinstance(error, str) else error}, {"Retry-After": "0"}))
    turn = agentkit.run("bot", "hi")
    assert turn.model_calls.first().error["code"] == code
    is_worth_a_retry = code in ("rate_limited", "malformed_reply") or (status, code) == (429, "request_too_large")
    assert (turn.status == "completed") == is_worth_a_retry


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ({"code": "invalid_prompt", "message": "Invalid prompt."}, "content_filter"),
        ({"code": "bio_policy", "message": "No."}, "content_filter"),
        ({"code": 403, "message": "Your input was flagged"}, "content_filter"),
        ({"code": "image_file_not_found"}, "bad_request"),
        ({"code": "empty_image_file"}, "bad_request"),
    ],
)
def test_a_refusal_under_status_200_is_known_in_a_body_or_an_event(agent, model, error, code):
    failed = {"status": "failed", "error": error, "output": []}
    events = [{"type": "response.failed", "response": failed}, {**error, "type": "error"}]
    model.will(Raw(200, failed), *(Raw(200, f"data: {json.dumps(event)}\n\n") for event in events))
    bot = agent(model="responses:m")
    assert [agentkit.run(bot, "hi").error["code"] for _ in range(3)] == [code] * 3


def test_geminis_wait_is_read_from_the_body(model, chat):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.4s"}]
    model.will(Raw(429, [{"error": {"message": "You exceeded your current quota.", "details": details}}]))
    turn = agentkit.send(chat, "hi")
    drain()
    assert parked_for(fresh(turn)) == pytest.approx(34.4, abs=3)
