"""What providers say when they refuse a request. Each pattern is searched for in an error's words, in lower case."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


QUOTA = _any_of(
    r"insufficient_quota|credit_balance_exhausted|billing_(hard_limit_reached|not_active)",  # OpenAI
    r"(spend|usage)_limit_(exceeded|reached)",  # OpenAI, Anthropic
    r"credit balance is too low|billing_error|specified (workspace )?api usage limits",  # Anthropic
)

MALFORMED_REPLY = _any_of(
    r"tool_use_failed|json_validate_failed|output_parse_failed",  # Groq
    r"malformed_function_call",  # Gemini, through a gateway
    r"model produced invalid (content|sequence)",  # OpenAI, Azure, Bedrock
    r"error parsing tool call|failed to parse tool call",  # Ollama, llama.cpp
)

OVERFLOW = _any_of(
    r"context[ _]?(length|window|size|limit)[ _]?(has been |was |is )?(exceeded|exceeds|overflow)",
    r"(exceed(s|ed|ing)?|(longer|greater|larger) than)[ _]([\w']{1,12} ){0,4}context[ _](length|window|size|limit)",
    r"(prompt|input|conversation) (is |was )?too long",  # Anthropic, Bedrock, Ollama, Z.ai
    r"maximum (context (length|limit)|prompt length|model length)",  # OpenAI, vLLM, Mistral, xAI
    r"maximum (allowed )?input length|prompt exceeds max length|range of input length",  # OpenRouter, Z.ai, Alibaba
    r"(input|prompt) token count|input tokens exceed",  # Gemini, Copilot, OpenAI
    r"reduce the length",  # Groq
    r"too many (input )?tokens(?!: max)|exceeded model token limit",  # Bedrock, Cohere, Moonshot
    r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",  # Hugging Face, Together
    r"current length is \d+ while limit is",  # Cerebras
    r"configured context size is|context length of only",  # LM Studio and other local servers
)

# "Too many tokens" is also said of a minute's allowance.
THROTTLED = _any_of(r"throttl|rate[ _]?limit|tokens per (sec|min|hour|day)|please wait before")

# The model's window and the limit asked for on the reply, where an overflow gives both.
WINDOW = re.compile(r"maximum context length (?:is|of) (\d{1,12})")
REPLY_LIMIT = re.compile(
    r"tokens' is too large: (\d{1,12})|\b(\d{1,12}) (?:tokens )?(?:in|for) the (?:completion|output)"
)

# A request that is larger than a whole minute's allowance.
ALLOWANCE = re.compile(r"request too large for .{0,300}?limit (\d{1,12}), requested (\d{1,12})")

TOO_LARGE = _any_of(
    r"(request|payload|entity|body)[ _](is )?too[ _]large",
    r"(request|payload|body) (size )?exceeds the (limit|max)|too many total text bytes",  # Gemini, Anthropic
    r"too much media|too many (images|documents)|many-image requests|maximum of \d+ pdf pages",  # Anthropic, Groq
    r"at most \d+ image|number of images.{0,40} exceed",  # vLLM, Mistral
    r"invalid '(messages|input)(\[\d+\]\.(content|output)[^']{0,40})?': (string|array) too long",  # OpenAI
)

# Local servers say these with status 500, and OpenRouter with 404.
BAD_IMAGE = _any_of(
    r"image exceeds|image_(file_)?too_(large|small)|invalid_(base64_)?image|image_parse_error|unsupported_image",
    r"image input is not supported|support image input|missing data required for image input",
    r"image: unknown format|failed to (load|decode) image",
)

FLAGGED = _any_of(
    r"content_filter|content_policy_violation|responsibleaipolicyviolation|content management policy",  # Azure
    r"\b(bio|cyber|misalignment)_policy|our safety system|for safety reasons",  # OpenAI
    r"(prompt|input|content|message) (was|has been) flagged|flagged_input|requires moderation",  # OpenAI, OpenRouter
    r"request blocked: |error_type refusal",  # OpenRouter's guardrails
    r"content filtering policy|prohibited_content",  # Anthropic, Gemini
    r"content exists risk|data_inspection_failed",  # DeepSeek, Alibaba
)

# OpenAI's `invalid_prompt` is a flag, but gateways also give that code to a request of the wrong shape.
WRONG_SHAPE = _any_of(
    r"invalid responses api request|invalid_(type|value|union)|error_type invalid_request",
    r"\b(expected|required|missing|schema|must|unsupported|not supported|unknown|unrecognized)\b",
)

NO_SUCH_MODEL = _any_of(r"model_not_found|model not found|\binvalid_model\b|not a valid model id")
