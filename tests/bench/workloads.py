"""Writes the inputs of growth.py that make_data.py does not."""

import json
import random
from pathlib import Path

Json = dict[str, object]


def dictionary(path: Path, columns: Json, **more: object) -> Path:
    table = {"table": {"schema": "growth", "write_mode": "append"}, "columns": columns, **more}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"data_dictionary": {path.stem: table}}, indent=1))
    return path


def lines(source: Path) -> tuple[bytes, list[bytes]]:
    header, *rows = source.read_bytes().splitlines(keepends=True)
    return header, rows


def shuffled(source: Path, target: Path) -> Path:
    header, rows = lines(source)
    random.Random(1).shuffle(rows)
    with target.open("wb") as file:
        file.writelines([header, *rows])
    return target


def split(source: Path, folder: Path, count: int) -> Path:
    header, rows = lines(source)
    folder.mkdir()
    for part in range(count):
        own = rows[len(rows) * part // count : len(rows) * (part + 1) // count]
        (folder / f"{part:05}.csv").write_bytes(header + b"".join(own))
    return folder


def wide(folder: Path, width: int, rows: int) -> Path:
    """Numbers and text in turn, in 12 partitions."""
    columns: Json = {f"c{at}": {"data_type": "string" if at % 2 else "bigint"} for at in range(width)}
    columns["c0"] = {"data_type": "bigint", "partition": "bucket(12)"}
    path = dictionary(folder / "wide.json", columns, source={"path": "wide.csv"})
    values = [str(number) for number in random.Random(1).choices(range(10**6), k=10**6 + width)]
    starts = random.Random(2).choices(range(10**6), k=rows)
    with (folder / "wide.csv").open("w") as file:
        file.write(",".join(columns) + "\n")
        file.writelines(",".join(values[start : start + width]) + "\n" for start in starts)
    return path


def daily(folder: Path) -> Path:
    (folder / "in").mkdir(parents=True)
    columns: Json = {"id": {"data_type": "bigint", "key": True}, "note": {"data_type": "string"}}
    return dictionary(folder / "daily.json", columns, source={"path": "in"})


def linked(folder: Path, count: int) -> Path:
    """Tables of 20 columns with a rule, each of which refers to the one before."""
    columns: Json = {f"c{at}": {"data_type": "bigint", "key": at == 0} for at in range(20)}
    rules = {"ordered": {"type": "expression", "expr": "c1 < c2 + 1"}}
    for at in range(count):
        parent = {"schema": "growth", "table": f"t{at - 1}", "columns": ["c0"]}
        links = {"known": {"type": "foreign_key", "columns": ["c1"], "reference": parent}} if at else {}
        dictionary(folder / f"t{at}.json", columns, quality_rules=rules, constraints=links)
    return folder
