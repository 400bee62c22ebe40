"""Runs the soak test, and fails if anything that must be 0 is not."""

import argparse
import json
import sys

from tools.soak import crashes, failovers, replicas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--cluster", action="store_true", help="the faults are failovers")
    mode.add_argument("--chain", action="store_true", help="over HTTPS, and replicas die too")
    parser.add_argument("--faults", type=int, help="default: 200, or 20 failovers")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.cluster:
        result = failovers.soak(options.faults or 20, options.seed)
    else:
        kind = replicas.Replicas if options.chain else crashes.Crashes
        result = crashes.soak(options.faults or 200, options.seed, kind)
    print(json.dumps(result, indent=2))
    sys.exit(any(result["must be 0"].values()))


if __name__ == "__main__":
    main()
