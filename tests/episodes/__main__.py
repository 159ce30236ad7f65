"""Plays recorded conversations through real workers, killing some, and holds every prompt and write to the record.

Then it replays every turn, and checks that this changed nothing.
"""

import os
import sys

from tests.chaos.command import own_servers, parser_for
from tests.episodes import recordings


def main():
    parser = parser_for(__package__, __doc__)
    parser.add_argument("--episodes", type=int, metavar="N", help="play this many, chosen by the seed; by default all")
    options = parser.parse_args()
    for path in (recordings.CONVERSATIONS, recordings.INSTRUCTIONS):
        if not path.is_file():
            parser.error(f"{path} is missing. The episodes are not in this repository: set EPISODES to their folder.")
    available = len(recordings.episodes_by_id())
    if options.episodes is None:
        options.episodes = available
    if not 1 <= options.episodes <= available:
        parser.error(f"can't play {options.episodes} episodes: {recordings.CONVERSATIONS} holds {available}.")
    os.environ["EPISODES"] = str(recordings.FOLDER)  # workers may start in another directory
    print(f"{options.episodes} episodes, seed {options.seed}", flush=True)

    with own_servers() as (database, broker):
        from tests.episodes.run import run  # it imports models

        return run(database, broker, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
