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
    parser.add_argument(
        "--writes", type=int, help="to be acknowledged; default: 100,000, or 3,000 in the chain"
    )
    parser.add_argument("--faults", type=int, help="default: 100, 30 in the chain, or 20 failovers")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    writes, faults, seed = options.writes, options.faults, options.seed
    if options.cluster:
        if writes:
            parser.error("--cluster runs until its last failover, and takes no --writes")
        result = failovers.soak(faults or 20, seed)
    elif options.chain:
        result = crashes.soak(writes or 3000, faults or 30, seed, replicas.Replicas)
    else:
        result = crashes.soak(writes or 100_000, faults or 100, seed)
    print(json.dumps(result, indent=2))
    sys.exit(any(result["must be 0"].values()))


if __name__ == "__main__":
    main()
