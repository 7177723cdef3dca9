"""Sums the call chains of `perf script -F ip,sym`, read from standard input, by stage."""

import re
import sys
from collections import Counter

# A sample belongs to the first stage that its innermost known frame matches.
STAGES = {
    "Page faults": r"page_fault",
    "Snappy": r"snap::",
    "Encoding Parquet": r"writer::encode",
    "Decoding Parquet": r"parquet::arrow",
    "Reading and hashing the source": r"ingestia_sources::bytes|filemap_read",
    "Finding fields": r"text::csv|simdutf8",
    "Converting values": r"ingestia_core::text|cast::|ingestia_sources::",
    "Keys and foreign keys": r"keys::|arrow_row|validate::unique|validate::references|merge::",
    "Rules": r"ingestia_eval::|validate::rules",
    "Filtering rows, and sorting them by partition": r"arrow_select|writer::|spill::",
}


def stage_of(chain: str) -> str:
    frames = chain.splitlines()
    known = (stage for frame in frames for stage, pattern in STAGES.items() if re.search(pattern, frame))
    return next(known, "The rest")


def main() -> None:
    samples = Counter(stage_of(chain) for chain in sys.stdin.read().split("\n\n") if chain.strip())
    for stage, count in samples.most_common():
        print(f"| {stage} | {count / samples.total():.0%} |")


if __name__ == "__main__":
    main()
