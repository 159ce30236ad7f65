"""Trying a change on stored turns, with nothing happening twice.

runs       `replay`: what a caller asks for, and driving it here
starting   one turn's hidden conversation, and what follows when it has been scored
answering  what a replayed tool call gets
comparing  which of its tool calls are the original's
scoring    the turn that calls the scorers
scorers    those that need no model. `judging` has the one that does
naming     how a run stores its scorers
reports    a run's figures
"""

from agentkit.evaluation.judging import judge
from agentkit.evaluation.runs import areplay, replay
from agentkit.evaluation.scorers import Score, cost_change, same_calls, time_change

__all__ = ["Score", "areplay", "cost_change", "judge", "replay", "same_calls", "time_change"]
