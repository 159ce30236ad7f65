def said_in(conversation):
    shown = conversation.messages.filter(internal=False, kind="text")
    return [(message.author_name or message.role, message.text) for message in shown]
