"""Records what a real Spark gives for each line of expressions.sql on each row of rows.json.

Run it with Java 17 and the packages of requirements.txt. Only new expressions are run, unless --all is given.
"""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

HERE = Path(__file__).parent
ANSWERS = HERE / "answers.jsonl"
RAISES = False
"""Stands for a row that raised. Every other result is text or null."""

Answer = dict[str, Any]


def expressions() -> list[str]:
    lines = (HERE / "expressions.sql").read_text(encoding="utf-8").split("\n")
    return [line for line in lines if line and not line.startswith("--")]


def session() -> SparkSession:
    settings: dict[str, Any] = {
        "spark.sql.ansi.enabled": "true",
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    logging.disable()
    return spark


def table(spark: SparkSession, columns: dict[str, Any], rows: range) -> DataFrame:
    def row(number: int) -> str:
        return ", ".join(
            f"CAST({column['values'][number]} AS {column['type']})" for column in columns.values()
        )

    return spark.sql(
        f"VALUES {', '.join(f'({row(number)})' for number in rows)} AS data({', '.join(columns)})"
    )


def texts(frame: DataFrame, sql: str) -> list[str | bool | None] | None:
    try:
        return [row[0] for row in frame.selectExpr(sql).collect()]
    except Exception:  # noqa: BLE001 - Spark raises a dozen unrelated classes, Java's own among them
        return None


def answer(expression: str, whole: DataFrame, single_rows: list[DataFrame]) -> Answer:
    try:
        data_type = whole.selectExpr(expression).schema[0].dataType.simpleString()
    except AnalysisException:
        return {"expr": expression}
    sql = f"hex({expression}\n)" if data_type == "binary" else f"CAST(({expression}\n) AS STRING)"
    results = texts(whole, sql) or [(texts(row, sql) or [RAISES])[0] for row in single_rows]
    return {"expr": expression, "type": data_type, "results": results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--all", action="store_true", help="record everything again, as after a change of rows.json"
    )
    known: dict[str, Answer] = {}
    if not parser.parse_args().all:
        recorded = map(json.loads, ANSWERS.read_text(encoding="utf-8").splitlines())
        known = {one["expr"]: one for one in recorded}

    spark = session()
    columns = json.loads((HERE / "rows.json").read_text(encoding="utf-8"))
    count = len(columns["s"]["values"])
    whole = table(spark, columns, range(count))
    single_rows = [table(spark, columns, range(number, number + 1)) for number in range(count)]
    answers = [known.get(one) or answer(one, whole, single_rows) for one in expressions()]
    ANSWERS.write_text(
        "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in answers), encoding="utf-8"
    )
    print(f"{len(answers)} answers from Spark {spark.version}")


if __name__ == "__main__":
    main()
