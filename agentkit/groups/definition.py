"""Making and changing a group. The API and the admin both come through here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.definitions.budget import Budget
from agentkit.engine.verbs import inputs
from agentkit.exceptions import InvalidInput, suggest
from agentkit.groups.manager import manager_class, manager_types
from agentkit.models import AgentGroup, MemoryBlock
from agentkit.sql import transactions
from agentkit.sql.locking import for_update
from agentkit.text import jsonable

MOST_MEMBERS = 50


def create(
    agent_names: Sequence[str],
    *,
    description: str = "",
    manager_config: Mapping[str, Any] | None = None,
    shared_blocks: Iterable[MemoryBlock] = (),
    project_id: str = "",
    budget: Budget | None = None,
    tenant: str = "",
    by: Any = None,
) -> AgentGroup:
    by = inputs.user(by, "by")
    config = {"manager_type": "round_robin", **(manager_config or {})}
    group = AgentGroup(manager_type=config["manager_type"], tenant=inputs.text(tenant, "tenant", 200), created_by=by)
    changes = {"agent_names": agent_names, "description": description, "project_id": project_id, "budget": budget}
    with transactions.atomic():
        return _save(group, by, manager_config=config, shared_blocks=shared_blocks, **changes)


def update(group: AgentGroup, *, by: Any = None, **changes: Any) -> AgentGroup:
    """Takes the arguments of `create`, except `tenant`. Only what is given changes, within `manager_config` too."""
    by = inputs.user(by, "by")
    with transactions.atomic():
        return _save(for_update(AgentGroup.objects.all()).get(pk=group.pk), by, **changes)


def _save(
    group: AgentGroup, by: Any, *, shared_blocks: Iterable[MemoryBlock] | None = None, **changes: Any
) -> AgentGroup:
    apply(group, **changes)
    group.updated_by = by
    group.save()
    if shared_blocks is not None:
        group.shared_blocks.set(check_blocks(group, list(shared_blocks)))
    return group


def apply(
    group: AgentGroup,
    *,
    agent_names: Sequence[str] | None = None,
    description: str | None = None,
    manager_config: Mapping[str, Any] | None = None,
    project_id: str | None = None,
    budget: Budget | None = None,
) -> None:
    """Check some changes and set them on a group, without saving it."""
    config = {**group.manager_config, **(manager_config or {})}
    members = group.agent_names if agent_names is None else agent_names
    if config["manager_type"] != group.manager_type:
        raise InvalidInput(gettext("A group's type is fixed when it is made."), field="manager_type")
    _check_members(members)
    group.manager_settings = _checked_settings(members, config)
    group.agent_names = list(members)
    group.manager_agent_name = config.get("manager_agent_name") or ""
    if description is not None:
        group.description = inputs.text(description, "description", 10_000)
    if project_id is not None:
        group.project_id = inputs.text(project_id, "project_id", 200)
    if budget is not None:
        group.budget = jsonable(asdict(budget))


def _check_members(members: Any) -> None:
    if not (isinstance(members, list | tuple) and 1 <= len(members) <= MOST_MEMBERS):
        message = gettext("A group needs a list of 1 to {limit} agents' names.")
        raise InvalidInput(message.format(limit=MOST_MEMBERS), field="agent_names")
    for name in members:
        _check_agent(name, "agent_names")
        if members.count(name) > 1:
            raise InvalidInput(gettext("{name!r} is listed twice.").format(name=name), field="agent_names")


def _check_agent(name: object, field: str) -> None:
    if not (isinstance(name, str) and name in registry.agents):
        message = gettext("No agent is registered as {name!r}.").format(name=name)
        raise InvalidInput(f"{message} {suggest(name, registry.agents)}", field=field)


def _checked_settings(members: Sequence[str], config: dict[str, Any]) -> dict[str, Any]:
    kind = config["manager_type"]
    if not (isinstance(kind, str) and (manager := manager_class(kind))):
        message = gettext("No manager has the type {kind!r}.").format(kind=kind)
        raise InvalidInput(f"{message} {suggest(kind, manager_types())}", field="manager_type")
    config = {name: value for name, value in config.items() if value is not None}  # null asks for the default
    known = [*manager.defaults, *(["manager_agent_name"] if manager.has_agent else [])]
    for name in sorted(config.keys() - {"manager_type", *known}):
        message = gettext("A {kind} group has no {name}.").format(kind=kind, name=name)
        raise InvalidInput(f"{message} {suggest(name, known)}", field=name)
    if manager.has_agent:
        if not (agent := config.get("manager_agent_name")):
            raise InvalidInput(gettext("A {kind} group needs a manager.").format(kind=kind), field="manager_agent_name")
        _check_agent(agent, "manager_agent_name")
        if agent in members:
            raise InvalidInput(gettext("The manager can't also be a member."), field="manager_agent_name")
    instance = manager(members, config)
    instance.validate()
    return instance.settings


def check_max_turns(config: Mapping[str, Any]) -> None:
    """For what comes through the API or the admin. The project's own code may ask for more."""
    if isinstance(most := config.get("max_turns"), int) and most > settings.MAX_GROUP_TURNS:
        message = gettext("It can be at most {limit} (MAX_GROUP_TURNS).")
        raise InvalidInput(message.format(limit=settings.MAX_GROUP_TURNS), field="max_turns")


def check_blocks(group: AgentGroup, blocks: list[MemoryBlock]) -> list[MemoryBlock]:
    if any(block.tenant != group.tenant for block in blocks):
        raise InvalidInput(gettext("A shared block belongs to another tenant."), field="shared_block_ids")
    if len({block.label for block in blocks}) < len({block.pk for block in blocks}):
        raise InvalidInput(gettext("Two shared blocks have the same label."), field="shared_block_ids")
    return blocks
