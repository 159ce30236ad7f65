"""What a model is shown. All of it is derived from rows.

snapshots       the start of a prompt: instructions, notes and tools
history         the messages that a turn sees
assembly        both together, as a request
files           the bytes of its files
summaries       which messages a summary stands for (and summary_prompt, what the summariser is asked)
withholding     what is left out because a provider refused it (and suspects, what to try leaving out)
"""
