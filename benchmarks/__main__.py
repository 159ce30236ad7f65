import argparse
import os
import platform
import signal
import sys
import traceback

from benchmarks import (
    claims,
    concurrency,
    growth,
    latency,
    reconnects,
    scale,
    search,
    startup,
    steps,
    streamed,
    streams,
    waits,
)
from benchmarks.harness import report
from benchmarks.harness.databases import server_version

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        steps,
        streamed,
        concurrency,
        streams,
        latency,
        scale,
        search,
        waits,
        claims,
        growth,
        startup,
        reconnects,
    )
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        epilog="BENCH_DATABASE_URL and BENCH_REDIS_URL name the servers. A wrong answer fails the run; "
        "a missed target is only reported.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the harness")
    parser.add_argument("--rounds", type=int, help="how many samples each median is taken from")
    parser.add_argument(
        "--only",
        type=lambda text: text.split(","),
        default=list(steps.CONTENDERS),
        help=f"for steps and streamed: some of {','.join(steps.CONTENDERS)}",
    )
    options = parser.parse_args()
    for given, known in ((options.names, BENCHMARKS), (options.only, steps.CONTENDERS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children and databases are still removed
    print(f"Python {platform.python_version()}, PostgreSQL {server_version()}, {os.cpu_count()} cores")
    if options.quick:
        print("Quick run: the sizes are smaller than those that the targets are for.")
    failed = []
    for name in options.names or BENCHMARKS:
        report.heading(name)
        try:
            BENCHMARKS[name].run(options)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
