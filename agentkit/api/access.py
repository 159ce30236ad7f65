"""The rows that a request may reach. Every view starts from here, so anything else is a 404."""

import inspect
from typing import Any

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import Model, Q, QuerySet
from django.utils.functional import cached_property
from django.utils.translation import gettext
from rest_framework.exceptions import NotFound

from agentkit import identity
from agentkit.definitions import registry
from agentkit.definitions.agents import Agent
from agentkit.engine.verbs import inputs, people
from agentkit.engine.verbs.answers import may_answer
from agentkit.engine.verbs.approvals import may_decide
from agentkit.exceptions import InvalidInput, UnknownAgent, shorten
from agentkit.ids import GROUP_PREFIX
from agentkit.models import AgentGroup, BoardTask, Conversation, MemoryBlock, ToolExecution, Turn
from agentkit.models.conversation import ConversationQuerySet
from agentkit.models.turn import TurnQuerySet


class Access:
    def __init__(self, request: Any) -> None:
        self.user = request.user
        self.tenant = identity.tenant_of(request)
        # It often comes straight from a header or the path. Once cleaned, it could be another tenant's name.
        if inputs.text(self.tenant, "tenant", 200) != self.tenant:
            raise InvalidInput(gettext("Null characters and lone surrogates are not allowed."), field="tenant")

    @cached_property
    def agents(self) -> dict[str, Agent]:
        return {name: agent for name, agent in sorted(registry.agents.items()) if self._may_use(agent)}

    def _may_use(self, agent: Agent) -> bool:
        if callable(agent.access):
            answer = agent.access(self.user, **self._tenant_for(agent.access))
            return bool(identity.plain_answer(answer, f"The access of agent {agent.name!r}"))
        if agent.access in (None, "authenticated"):
            return agent.access is not None
        return identity.has_permission(self.user, str(agent.access), self.tenant)

    def _tenant_for(self, function: Any) -> dict[str, str]:
        return {"tenant": self.tenant} if "tenant" in inspect.signature(function).parameters else {}

    def agent(self, name: str, field: str = "agent") -> Agent:
        if name not in self.agents:  # the same answer for one that exists, so that names can't be probed
            message = gettext("No agent named {name!r} is available to you.")
            raise UnknownAgent(message.format(name=shorten(name)), field=field)
        return self.agents[name]

    def subject(self, agent: Agent, pk: object) -> Model:
        try:
            if agent.subjects:
                subject: Model = agent.subjects(self.user, **self._tenant_for(agent.subjects)).get(pk=pk)
                return subject
        except (ObjectDoesNotExist, ValidationError, ValueError, TypeError, OverflowError):
            pass
        raise InvalidInput(gettext("No such subject is available to you."), field="subject")

    @cached_property
    def _names(self) -> list[str]:
        """A group is reachable while all its agents are. Its id stands where an agent's name would."""
        groups = AgentGroup.objects.filter(
            pk__in=Conversation.objects.filter(owner=self.user, group__isnull=False).values("group")
        )
        return [*self.agents, *(group.pk for group in groups if self.may_use_all(group.all_agent_names))]

    def may_use_all(self, names: list[str]) -> bool:
        return all(name in self.agents for name in names)

    def _allows(self, at: str) -> Q:
        of_deleted_group = Q(**{f"{at}agent_name__startswith": GROUP_PREFIX, f"{at}group": None})
        return Q(**{f"{at}agent_name__in": self._names}) | of_deleted_group

    def _reachable(self, via: str = "") -> Q:
        # A child is reached through the conversation at its top, whatever its own agent's access.
        top = Q(**{f"{via}root": None}) & self._allows(via) | self._allows(f"{via}root__")
        return top & Q(**{f"{via}owner": self.user, f"{via}tenant": self.tenant, f"{via}internal": False})

    def conversations(self) -> ConversationQuerySet:
        return Conversation.objects.filter(self._reachable())

    @cached_property
    def may_take_over(self) -> bool:
        return identity.has_permission(self.user, people.PERMISSION, self.tenant)

    def readable(self, pk: str) -> Conversation:
        """The user's own or, for staff who may take over, any that is at the top in this tenant."""
        if own := self.conversations().filter(pk=pk).first():
            return own
        if not self.may_take_over:
            raise Conversation.DoesNotExist
        return Conversation.objects.top_level().get(pk=pk, tenant=self.tenant, internal=False)

    def readable_at_top(self, pk: str) -> Conversation:
        conversation = self.readable(pk)
        if conversation.parent_id:
            raise Conversation.DoesNotExist
        return conversation

    def turns(self) -> TurnQuerySet:
        return Turn.objects.filter(self._reachable("conversation__"))

    def groups(self) -> QuerySet[AgentGroup]:
        return AgentGroup.objects.filter(created_by=self.user, tenant=self.tenant)

    def blocks(self) -> QuerySet[MemoryBlock]:
        reachable = Q(conversation=None) | Q(conversation__in=self.conversations())
        return MemoryBlock.objects.filter(reachable, owner=self.user, tenant=self.tenant)

    def tasks(self) -> QuerySet[BoardTask]:
        reachable = Q(board__conversation=None) | Q(board__conversation__in=self.conversations())
        return BoardTask.objects.filter(reachable, board__owner=self.user, board__tenant=self.tenant)

    def execution(self, pk: str) -> ToolExecution:
        """Whoever is asked to decide or to answer reaches the execution that needs them, and nothing around it."""
        rows = ToolExecution.objects.select_related("turn__conversation__owner")
        execution = rows.filter(pk=pk, turn__conversation__tenant=self.tenant).first()
        is_asked = execution and (may_decide(self.user, execution) or may_answer(self.user, execution))
        if execution and (is_asked or self.controls(execution)):
            return execution
        raise NotFound

    def controls(self, execution: ToolExecution) -> bool:
        """The owner and staff may cancel a background call, even one that a group member made out of sight."""
        if execution.background:
            return self.conversations().filter(pk=execution.turn.conversation.top_id).exists() or self.may_take_over
        return self.turns().filter(pk=execution.turn_id).exists()
