"""The engine. Each of these imports only those below it.

verbs/           what a project calls: send, cancel, approve...
health*          whether all of this is working
advance          what a worker does with a turn's id
fair_share       which tenant's turn it takes
claiming         claiming that turn
file_moving      taking tools' files to storage, once a claim has ended
deliver          what it does with a delivery's id
sweep            recovers the work of dead workers, and fires timers
deletion         deleting a conversation safely, however that began
runner/          the agent loop
suspensions/     the ways in which a tool call can wait: for approval, for a sub-agent, or for an answer
limits           what must hold before a model is called: the budget and the spending caps
by_context       a turn's model and tools, where the project's code has a say in them
tenant_settings  asking the project for a tenant's settings, and for keys that expire
tools/           calling a tool's function
prompt/          what a model is shown
transitions/     every change of status, each one function, all called under the conversation's lock
tool_context     what the project's code is told about its turn
turn_context     when the project's TURN_CONTEXT is entered
locks            the locks, and the order in which they are taken
dispatch         telling Celery that a turn or a delivery may have work
crashes          errors that are the worker's own trouble
current_replay   the replay whose code is running
file_sources     reading a file that a caller has sent or a tool has returned
"""
