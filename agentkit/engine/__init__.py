"""
verbs/        what a project calls: send, cancel, approve...
sweep         takes over from dead workers
runner/       what a worker does with a claimed turn
transitions/  every change of status, each one function, all called under the conversation's lock
"""
