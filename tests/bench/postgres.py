"""The `lineitem` rows in PostgreSQL, for the job `load-postgres`. It needs `psql`."""

import json
import subprocess
from pathlib import Path

from lineitem import TYPES

# Some of its values are not numbers.
TEXT_COLUMN = "l_quantity"


def fill(url: str, rows: Path) -> None:
    """Frozen as they are copied, so that no timed run pays for the table's first reading."""
    columns = ", ".join(f"{name} {'text' if name == TEXT_COLUMN else kind}" for name, kind in TYPES.items())
    statements = [
        "DROP TABLE IF EXISTS lineitem",
        f"CREATE TABLE lineitem ({columns})",
        "COPY lineitem FROM STDIN (FORMAT csv, HEADER, FREEZE)",
        "ANALYZE lineitem",
        "CHECKPOINT",
    ]
    with rows.open("rb") as file:
        flags = ["-qX", "--single-transaction", "-v", "ON_ERROR_STOP=1", *(f"-c{sql}" for sql in statements)]
        subprocess.run(["psql", *flags, url], stdin=file, check=True)


def dictionary(plain: Path, url: str, folder: Path) -> Path:
    """The same dictionary with a source."""
    source = json.dumps({"database": url, "table": "lineitem"})
    path = folder / plain.name
    path.write_text(plain.read_text().replace("    columns:\n", f"    source: {source}\n    columns:\n", 1))
    return path
