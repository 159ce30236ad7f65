"""Runs turns on real workers while killing, freezing and restarting things, then counts what went wrong."""

import sys

from tests.chaos.command import own_servers, parser_for


def main():
    parser = parser_for(__package__, __doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--without-fence", action="store_true", help="let workers ignore a lost claim: it must fail")
    parser.add_argument("--wrong-tenant", action="store_true", help="mix up keys and drop limits: it must fail")
    options = parser.parse_args()
    print(f"{options.turns} turns, seed {options.seed}{', without the fence' * options.without_fence}", flush=True)

    with own_servers() as (database, broker):
        from tests.chaos.run import run  # it imports models

        return run(database, broker, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
