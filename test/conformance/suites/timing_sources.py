"""Published timings, and the kernels that they were taken of, found in a folder of checkouts."""

import ast
import csv
import re
import subprocess
import textwrap
from pathlib import Path
from typing import NamedTuple

_DEPTH = 3
"""How far below the folder a checkout may be, as in `owner/name/revision`."""
_PACKAGES = ("nki", "nkilib", "neuronxcc", "numpy", "math", "typing", "hashlib", "__future__")
_ARITHMETIC = ("float", "int", "math.sqrt", "math.ceil", "range")
_FORKED = "asst4"
_CLASSIC_IMPORT = "import neuronxcc.nki"
_SEARCH_TRACE = "CodeCandidate("
_SEARCH_IMPORTS = """
import math
import numpy as np
import neuronxcc.nki as nki
import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import neuronxcc.nki.typing as nt
from neuronxcc.nki.language import par_dim
"""
"""Autocomp records each step of a search as text, for which its harness makes these imports."""
_CANDIDATE = re.compile(r"^code=('''.*?'''),\nscore=", re.MULTILINE | re.DOTALL)
_LISTING = re.compile(r"^( *)\.\. code-block:: python\n((?:\1 +.*\n| *\n)+)", re.MULTILINE)


class Row(NamedTuple):
    """A line of timing_rows.csv."""

    name: str
    problem: str
    """Rows that have the same are variants of one kernel, on the same inputs."""
    informed: str
    """Whether the row was looked at while the model and the passes were made."""
    target: str
    flags: str
    """Those of the vendor's compiler."""
    microseconds: str
    statistic: str
    hbm_bytes: str
    spilled_bytes: str
    repository: str
    revision: str
    path: str
    function: str
    """An expression, as in `f[2]` or `make(64)`. `#n` picks the nth listing that defines it, and
    `;` separates launches."""
    constants: str
    """What the kernel's variables were for this run, as `NAME=VALUE`."""
    dtype: str
    arguments: str
    """Shapes, with a dtype after `:` if they have their own; floats; and `name=literal`."""
    stated_in: str
    cause: str
    """Why the estimate is far off, if it is."""

    def launches(self):
        """The name and the arguments of each kernel whose time is part of the figure."""
        parts = zip(self.function.split(";"), self.arguments.split(";"), strict=True)
        return [(name.strip().partition("#")[0], words.split()) for name, words in parts]


class MissingSourceError(Exception):
    pass


def rows():
    with Path(__file__).with_name("timing_rows.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: Row(**row) for row in csv.DictReader(file)}


def _folders(folder, depth=_DEPTH):
    yield folder
    if depth == _DEPTH or (depth and not (folder / ".git").exists()):
        for child in sorted(folder.glob("[!.]*/")):
            yield from _folders(child, depth - 1)


def _from_history(clone, row):
    command = ["git", "-C", str(clone), "show", f"{row.revision}:{row.path}"]
    try:
        shown = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    except FileNotFoundError:
        return None
    return None if shown.returncode else shown.stdout


def _versions(folder, row):
    """The file at the row's revision in each clone, and then as each work tree has it."""
    folders = list(_folders(folder))
    for clone in folders:
        is_clone = (clone / ".git").exists() or (clone / "HEAD").is_file()
        if is_clone and (text := _from_history(clone, row)):
            yield clone / row.path, text
    for path in (checkout / row.path for checkout in folders):
        # Forks have the same files, with other kernels in them.
        if path.is_file() and not row.repository.partition("/")[2].startswith(_FORKED):
            yield path, path.read_text(encoding="utf-8")


def _listing(page, function):
    name, _, number = function.partition("#")
    listings = [code for _, code in _LISTING.findall(page) if f"def {name}(" in code]
    return textwrap.dedent(listings[int(number) - 1]) if int(number) <= len(listings) else None


def _code(row, text):
    """The row's Python, or None if this version of the file has another kernel."""
    if row.path.endswith(".rst"):
        # Earlier releases have the same pages, with kernels in the classic API.
        return None if _CLASSIC_IMPORT in text else _listing(text, row.function)
    if text.startswith(_SEARCH_TRACE):
        candidate = _CANDIDATE.findall(text)[int(row.function.partition("#")[2]) - 1]
        return _SEARCH_IMPORTS + ast.literal_eval(candidate)
    if row.revision == "v2.26.1" and _CLASSIC_IMPORT not in text:
        return None
    if row.name == "autotune_single_bank":
        # No listing of it is stored. It is described as `kernel_15` with one accumulator.
        text = text.replace("i_d1_0 % 2", "0").replace("(128, 2, 2048)", "(128, 1, 2048)")
    name = re.match(r"\w+", row.function).group()
    return text if f"def {name}(" in text else None


def find_source(folder, row):
    """The path and the code of the row's kernel."""
    for path, text in _versions(folder, row):
        if code := _code(row, text):
            return path, code
    raise MissingSourceError(f"no checkout of {row.repository} at {row.revision} has the kernel")


def _unguarded(statements):
    for node in statements:
        is_guard = isinstance(node, ast.If) and ast.unparse(node.test) == "nki is not None"
        yield from node.body if is_guard else [node]


def _is_for_the_host(function):
    """It cannot be defined without the imports that are left out."""
    header = [function.args, *function.decorator_list, *filter(None, [function.returns])]
    return any(re.search(r"\b(torch|functools)\.", ast.unparse(part)) for part in header)


def load_definitions(path, code, constants):
    """Define a file's functions and constants, without its script and its other imports."""

    def is_wanted(node):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
            return module.partition(".")[0] in _PACKAGES
        if isinstance(node, ast.Try):
            return all(map(is_wanted, node.body))
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            calls = (ast.unparse(op.func) for op in ast.walk(node) if isinstance(op, ast.Call))
            is_constant = all(call in _ARITHMETIC for call in calls)
            return isinstance(target, ast.Name | ast.Tuple) and is_constant
        return isinstance(node, ast.FunctionDef) and not _is_for_the_host(node)

    for setting in constants.split():
        name = setting.partition("=")[0]
        code, count = re.subn(rf"\b{name} = \d+", setting, code)
        assert count, f"{path} assigns nothing to {name}"
    module = ast.parse(code)
    module.body = list(filter(is_wanted, _unguarded(module.body)))
    names = {"__name__": path.stem}
    exec(compile(module, str(path), "exec"), names)
    return names
