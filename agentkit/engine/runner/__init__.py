"""What a worker does with a turn. Start reading at loop.py."""
