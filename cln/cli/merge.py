"""Join the shards of a study into one results file."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("shards", nargs="+", help="the files written by `cln study --shard`")
    parser.add_argument("--out", required=True, help="the results file to write")
    parser.add_argument("--partial", action="store_true", help="accept missing and unfinished shards")
    parser.add_argument("--overwrite", action="store_true", help="replace the results file if it exists")


def run(args: argparse.Namespace) -> None:
    """Merge the shards, and print the counts of their trials."""
    from cln.studies import merge_results

    print(f"{args.out}: {merge_results(args.shards, args.out, partial=args.partial, overwrite=args.overwrite)}")
