"""The engine. Each of these imports only those below it.

verbs/        what a project calls: send, cancel, approve...
health*       whether all of this is working
advance       what a worker does with a turn's id
fair_share    which tenant's turn it takes
claiming      claiming that turn
file_moving   taking tools' files to storage, once a claim has ended
deliver       what it does with a delivery's id
sweep         recovers the work of dead workers, and fires timers
runner/       the agent loop
suspensions/  the ways in which a tool call can wait: for approval, for a sub-agent, or for an answer
tools/        calling a tool's function
prompt/       what a model is shown
transitions/  every change of status, each one function, all called under the conversation's lock
"""
