"""The options that settle how a table is read."""

import argparse
from typing import Any


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table (found from the file unless given)")
    group.add_argument("--separator", metavar="S", help="one character, 'tab' or 'space'")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, '.' or ','")
    group.add_argument("--header-line", type=int, metavar="N", help="the line of the column names; 0 if there is none")
    group.add_argument("--encoding", default="utf-8-sig", metavar="NAME", help="such as cp1252 (default: UTF-8)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("separator", "decimal", "header_line", "encoding")}
