"""What a model is shown. All of it is derived from rows.

snapshots    the start of a prompt: instructions, notes and tools
history      the messages that a turn sees
assembly     both together, as a request
authors      how a model tells what staff wrote from everything else
files        the bytes of a request's files
summaries    which messages a summary stands for (and summary_prompt, what the summariser is asked)
withholding  what is left out because a provider refused it (and suspects, what to try leaving out)
"""
