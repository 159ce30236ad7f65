"""Calling a tool's function. When to call it, and what to record, is the runner's business.

validation  what a tool call's arguments mean, and whether they are acceptable
invoking    the call itself, with the owner's permissions and inside the project's TURN_CONTEXT
results     reading what it returned
outputs     reading the files and sources of a `ToolOutput`
previews    what an approver is shown: a summary, and a run that is rolled back
threads     timeouts
event_loop  async tools
"""
