"""Only tools and listeners are awaited. Anywhere else a coroutine would count as a yes."""

import pytest
from django.core.checks import run_checks

from agentkit.exceptions import ConfigurationError

LISTS = ["output_checks", "input_checks", "middleware"]


async def refuse(*_):
    return False


@pytest.mark.parametrize("option", ["model", "tools", "instructions", "access", "subjects", *LISTS])
def test_an_agent_refuses_an_async_function(agent, option):
    with pytest.raises(ConfigurationError, match=f"not an async one, in its {option}"):
        agent(**{option: [refuse] if option in LISTS else refuse})


@pytest.mark.parametrize("name", ["TENANT_RESOLVER", "TENANT_SETTINGS", "PERMISSION_CHECKER", "TURN_CONTEXT"])
def test_the_checks_name_an_async_hook(configure, name):
    configure(**{name: f"{__name__}.refuse"})
    (error,) = run_checks(tags=["agentkit"])
    assert error.msg == f'AGENTKIT["{name}"] must be a plain function, not an async one.'


@pytest.mark.parametrize("asked", ["TENANT_RESOLVER", "PERMISSION_CHECKER", "access"])
def test_one_that_got_past_them_lets_nobody_in(agent, api, configure, asked, caplog):
    if asked == "access":
        agent(access=lambda user: refuse(user))
    else:
        agent(access="shop.use_bot")
        configure(**{asked: f"{__name__}.refuse"})
    api.raise_request_exception = False
    assert api.post("/api/conversations/", {"agent": "bot"}, format="json").status_code == 500
    assert "must be a plain function, not an async one" in caplog.text
