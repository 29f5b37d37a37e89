"""Write the general categories of one `unicodedata2` release to engine/mergescope/unicode/data/.

Run it once for each version in `spec.UnicodeVersion`, naming a Python that has that release. Release 9 needs
Python 3.10 or older, and release 8 needs Python 2.

    python scripts/unicode_categories.py /path/to/python
"""

import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

DATA = Path(__file__).parent.parent / "engine/mergescope/unicode/data"
LISTING = r"""
import unicodedata2
print(unicodedata2.unidata_version)
for code in range(0x110000):
    print(unicodedata2.category(("\\U%08x" % code).encode().decode("unicode_escape")))
"""


def main(python: str) -> None:
    release, *categories = subprocess.check_output([python, "-c", LISTING], text=True).split()
    edges: dict[str, list[int]] = {}
    for category, run in groupby(range(len(categories)), categories.__getitem__):
        codes = list(run)
        edges.setdefault(category, []).extend([codes[0], codes[-1] + 1])
    version = release.rsplit(".", 1)[0]
    (DATA / f"categories-{version}.json").write_text(json.dumps(edges, separators=(",", ":"), sort_keys=True) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
