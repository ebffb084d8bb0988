"""Asks a Parquet data set a question, in DuckDB or in Spark. Prints a line for each row, with tabs.

python3 fleet/query.py DATASET top
python3 fleet/query.py DATASET growth OLD_BUILD_ID NEW_BUILD_ID
spark-submit fleet/query.py --spark DATASET my_question.sql
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Iterator, Sequence

TABLES = ("recordings", "samples", "call_paths", "symbols", "dsos", "context_switches")


def in_duckdb(dataset: Path, statements: list[str]) -> Iterator[Sequence[Any]]:
    """Yields the names of the last statement's columns, and then its rows."""
    import duckdb

    with duckdb.connect() as database:
        for table in TABLES:
            database.read_parquet(f"{dataset}/*/{table}.parquet").create_view(table)
        for statement in statements:
            database.execute(statement)
        yield [column[0] for column in database.description]
        yield from iter(database.fetchone, None)


def in_spark(dataset: Path, statements: list[str]) -> Iterator[Sequence[Any]]:
    """As `in_duckdb`."""
    from pyspark.sql import SparkSession

    with SparkSession.builder.appName("ferf query").getOrCreate() as spark:
        for table in TABLES:
            if any(re.search(rf"\b{table}\b", statement) for statement in statements):
                spark.read.parquet(f"{dataset.resolve().as_uri()}/*/{table}.parquet").createTempView(table)
        for statement in statements:
            result = spark.sql(statement)
        yield result.columns
        yield from result.toLocalIterator()


def build_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]+", text):
        raise argparse.ArgumentTypeError(f"{text} is no build id; `ferf buildid-list` prints a recording's")
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spark", action="store_true", help="use Spark rather than DuckDB")
    parser.add_argument("--limit", type=int, default=20, help="rows for each event (default: 20; 0 for all)")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("question", help="top, growth, or a file with one query")
    parser.add_argument("builds", nargs="*", type=build_id, help="for growth: the old build id and the new")
    arguments = parser.parse_args()
    is_ours = arguments.question in ("top", "growth")
    path = Path(__file__).with_name(f"{arguments.question}.sql") if is_ours else Path(arguments.question)
    if not path.is_file():
        parser.error(f"{path} is not top, growth or a file")
    if len(arguments.builds) != (2 if arguments.question == "growth" else 0):
        parser.error("growth takes two build ids, and other questions none")
    if not any(arguments.dataset.glob("*/samples.parquet")):
        parser.error(f"{arguments.dataset} has no export; make one with `ferf export --format parquet`")

    statements = [path.read_text()]
    if arguments.builds:
        sides = "SELECT 'old' AS side, '{}' AS build_id UNION ALL SELECT 'new', '{}'".format(*arguments.builds)
        statements.insert(0, f"CREATE TEMPORARY VIEW builds AS {sides}")
    rows = (in_spark if arguments.spark else in_duckdb)(arguments.dataset, statements)
    columns = next(rows)
    print(*columns, sep="\t")
    seen: Counter[Any] = Counter()
    for row in rows:
        event = row[0] if columns[0] == "event" else None
        seen[event] += 1
        if not 0 < arguments.limit < seen[event]:
            print(*row, sep="\t")
    if arguments.builds and not seen:
        print("no event has samples of both builds; the table `dsos` lists the build ids", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
