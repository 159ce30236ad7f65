"""Every change of status. Each function expects `turn.conversation` to be the locked row."""
