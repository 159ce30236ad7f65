"""The REST API. Views parse, authorise and call a verb."""
