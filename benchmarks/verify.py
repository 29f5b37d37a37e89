"""Times `verify` against a running server, and `explain`, as whole commands.

    python -m benchmarks.verify FILE URL

Start the server on the same tokenizer first.
"""

import json
import subprocess
import sys
import time


def timed(*arguments: str) -> tuple[float, dict]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "mergescope", *arguments, "--json"], capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return time.perf_counter() - started, json.loads(done.stdout)


def main(file: str, url: str) -> None:
    seconds, result = timed("verify", file, "--url", url)
    print(f"verify: {seconds:.1f} s, {result['calls']:,} calls. {result['summary']}")
    seconds, result = timed("explain", file, "A brutalist misunderstands the undertaker.", "1 2 3")
    print(f"explain, {result['verdict']}: {seconds:.1f} s")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
