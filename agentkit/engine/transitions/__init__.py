"""Every change of status. Each function expects `turn.conversation` to be the locked row.

Only `deliveries` and `running_limit` lock rows of their own instead.
"""
