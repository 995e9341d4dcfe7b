"""The options that `nki-run` and `nki-sweep` have in common."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from nki_lowering.command import UsageError


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version  # it is slow to import

        print(f"{parser.prog} {version('nki-dialect')}")
        parser.exit()


def add_version_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")


def add_launch_options(add: Callable[..., object]) -> None:
    add("--target", metavar="CHIP", help="trn1, trn2 or trn3")
    add("--seed", type=int, default=0, help="the seed of random inputs (default: 0)")
    add("--shapes-only", action="store_true", help="use no data, and do no arithmetic")


def add_checking_options(add: Callable[..., object]) -> None:
    add(
        "--ignore",
        action="extend",
        default=[],
        type=lambda codes: codes.split(","),
        metavar="CODE[,CODE]",
        help="silence findings",
    )
    add("--compare", metavar="FILE.py[:NAME]", help="compare with this function's results")
    add("--rtol", type=tolerance, help="for each element (default: by the narrowest float)")
    add("--atol", type=tolerance, help="for each element (default: rtol times the typical size)")
    add("--l2", type=tolerance, metavar="MOST", help="compare by relative L2 error instead")


def check_seed(seed: int) -> None:
    if seed < 0:
        raise UsageError(f"--seed must not be negative, found {seed}")


def launch_grid(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("x")))


def tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError(text)
    return float(text)
