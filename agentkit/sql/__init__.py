"""How the engine talks to its database. Nothing here imports a table.

database        which connection holds agentkit's tables
transactions    transactions that a frozen process can't hold for ever
retries         trying again after a deadlock or a lost connection
prepared        queries that are compiled once
batch           writes that wait, and are sent together (with writes, statements and one_statement)
pools           giving pooled connections back
sessions        what the project's TURN_CONTEXT sets on a connection
leases          a tool's use of connections (with other_threads)

Two files hold what a new version of a dependency may break: django_internals, and postgres for psycopg.
"""
