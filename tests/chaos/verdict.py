"""How a run on real workers ends: what must be 0, and whether it passed."""

import time

EXAMPLES_A_FINDING = 5


def conclude(findings, cluster, began):
    """`findings` has, under each name, a line for each broken promise. Returns whether there were none."""
    print("\nWhat must be 0")
    has_passed = True
    for name, found in findings.items():
        lines = list(found)
        print(f"{len(lines):6} {name}")
        for line in lines[:EXAMPLES_A_FINDING]:
            print(f"         {line}")
        if lines:
            has_passed = False
    verdict = "Passed" if has_passed else f"FAILED, with logs in {cluster.keep_logs()},"
    print(f"{verdict} after {time.monotonic() - began:.0f} s")
    return has_passed
