"""What a worker does with a turn that it has claimed. Start at loop.py.

loop           perform a step, commit it, and go on to the next
run            the turn's rows between commits, and what a step is
claim          the right to write to the turn, and the fence that checks it
heartbeat      showing that the claim's worker is alive
input_checks   having each message checked before a model reads it
model_step     calling the model
middleware     passing the request through the project's middleware
model_request  sending it to the provider
replies        what its reply means for the turn
tool_calls     which of the tool calls that it asked for are refused, suspended or run
tool_step      running them

These are off the usual path:

summarising    a history that is too long
remedies       a model call that has failed
back_off       the wait before it is made again
outages        a longer wait, while providers are down
repeats        a tool call that is the same as an earlier one
side_turns     a background call
stand_ins      answering tool calls in place of the tools, as a replay does
"""
