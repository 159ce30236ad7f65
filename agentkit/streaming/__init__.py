"""What a watcher of a turn sees. Events are derived from the rows, so none is stored and any can be had again."""
