"""Print a study's tables, and write them with plots as one HTML page."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", help="a results file of `cln study` or `cln merge`, finished or not")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page with plots")


def run(args: argparse.Namespace) -> None:
    import h5py

    from cln.storage.atomic import check_writable, replacing
    from cln.studies import html_report, text_report

    if args.html:
        check_writable(args.html)
        if Path(args.html).is_file() and h5py.is_hdf5(args.html):
            raise ValueError(f"{args.html} is an HDF5 file, which the page would destroy: choose such as report.html")
    print(text_report(args.results))
    if args.html:
        page = html_report(args.results)
        with replacing(args.html) as aside:
            aside.write_text(page, encoding="utf-8")
