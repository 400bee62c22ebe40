"""Runs the soak test, and fails if anything that must be 0 is not."""

import argparse
import json
import sys

from tools.soak import crashes, failovers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="the faults are failovers")
    parser.add_argument("--faults", type=int, help="default: 200, or 20 failovers")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    soak, usual = (failovers.soak, 20) if options.cluster else (crashes.soak, 200)
    result = soak(options.faults or usual, options.seed)
    print(json.dumps(result, indent=2))
    sys.exit(any(result["must be 0"].values()))


if __name__ == "__main__":
    main()
