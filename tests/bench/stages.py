"""Sums the output of `perf report --stdio --sort dso,symbol`, read from standard input, by stage."""

import re
import sys
from collections import Counter

# The first pattern that a line matches names its stage.
STAGES = {
    "The kernel: reading, writing and page faults": r"\[k\]",
    "Snappy": r"snap::",
    "Encoding Parquet": r"write::encode",
    "Decoding Parquet": r"parquet::",
    "Hashing the source": r"xxh",
    "Finding fields": r"text::csv|simdutf8",
    "Converting values": r"ingestia_core::text|convert::|source::",
    "Keys": r"keys::|arrow_row|check::claims|check::references|merge::|memcmp|bcmp",
    "Rules": r"functions::|check::|regex|arrow_ord|arrow_cast",
    "Moving rows to their partitions": r"arrow_select|write::|work::",
    "Copying and allocating": r"memmove|memcpy|memset|\b_?mi_",
    "The rest": r"",
}


def main() -> None:
    shares: Counter[str] = Counter()
    for line in sys.stdin:
        if found := re.match(r"\s*([\d.]+)%", line):
            stage = next(stage for stage, pattern in STAGES.items() if re.search(pattern, line))
            shares[stage] += round(float(found[1]) * 100)
    for stage, share in shares.most_common():
        print(f"| {stage} | {share / 100:.0f}% |")


if __name__ == "__main__":
    main()
