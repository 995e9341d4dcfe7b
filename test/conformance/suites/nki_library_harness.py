"""A pytest plugin that supplies what the library's published harness lacks."""

import importlib
import math
import os
import re
import sys
import types
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import nki_frontend

# For remote hosts, metrics and plots, none of which a simulation uses.
_UNUSED_MODULES = [
    "aws_embedded_metrics.logger.metrics_context",
    "aws_embedded_metrics.serializers.log_serializer",
    "boto3",
    "botocore.credentials",
    "botocore.exceptions",
    "fabric2",
    "paramiko",
    "plotext",
]
_UNPUBLISHED_MODULES = ["perf_analysis_private", "scripts", "scripts.remote_lock_scripts"]

# The harness was written for a simulator that is not public. Its modules are ours.
_SIMULATOR_MODULES = {
    "": "nki",
    ".builtin": "nki.language",
    ".compiler": "nki.compiler",
    ".isa": "nki.isa",
    ".isa.constants": "nki.isa.constants",
    ".language": "nki.language",
    ".language.dtypes": "nki.dtype",
    ".tensor": "nki.tensor",
    ".typing": "nki.typing",
}


class _Placeholder(types.ModuleType):
    """A module with a class of any name. Each can be caught, and none does anything."""

    __path__ = ()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return type(name, (Exception,), {})


class _CpuSimulate:
    def __init__(self, kernel):
        self.kernel, self.target = nki_frontend.jit(kernel), os.environ["NKI_NC_VERSION"]

    def __getitem__(self, cores):
        run = nki_frontend.simulate(self.kernel[cores], platform_target=self.target)
        return lambda **inputs: run(**_copied(inputs))


class _ParserFrontend:
    """For the cases that are only to be traced."""

    def compile(self, kernel, inputs, target, lnc, **artifacts):
        nki_frontend.jit(kernel, platform_target=target)[lnc].trace(**inputs)


def _install_stand_ins():
    nki_frontend.activate()
    for name in _UNUSED_MODULES:
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            sys.modules[".".join(parts[:depth])] = _Placeholder(name)
    for name in _UNPUBLISHED_MODULES:
        sys.modules[f"test.utils.{name}"] = _Placeholder(name)

    simulator = sys.modules["nki_cpu_simulator"] = _Placeholder("nki_cpu_simulator")
    for suffix, ours in _SIMULATOR_MODULES.items():
        module = sys.modules[f"nki_cpu_simulator.nki{suffix}"] = importlib.import_module(ours)
        parent, _, attribute = f"nki_cpu_simulator.nki{suffix}".rpartition(".")
        setattr(sys.modules[parent], attribute, module)
    simulator.nki.cpu_simulate = _CpuSimulate

    frontend = sys.modules["nki.compiler.frontend"] = types.ModuleType("nki.compiler.frontend")
    frontend.NKIFrontend = frontend.ParserFrontend = _ParserFrontend


_install_stand_ins()


def pytest_addoption(parser):
    parser.addoption("--except-cases", type=Path, help="a file that lists cases to leave out")
    parser.addoption("--only-smallest-case", action="store_true", help="by the numbers in its name")
    parser.addoption("--smallest-cases", type=int, metavar="N", help="run only so many of a file")
    parser.addoption(
        "--large-cases",
        type=int,
        metavar="N",
        help="run only cases that upstream skips for size: one in N, by a hash of the name",
    )


def pytest_configure(config):
    from test.utils.test_orchestrator import Orchestrator

    Orchestrator._compiled_kernel = None  # it is read in a simulation, but never set
    run = _with_packed_results(Orchestrator._run_simulator_inference)
    Orchestrator._run_simulator_inference = _with_ranks(run)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if listing := config.getoption("except_cases"):
        excluded = set(listing.read_text().splitlines())
        items[:] = [item for item in items if item.nodeid not in excluded]
    if config.getoption("only_smallest_case"):
        items[:] = sorted(items, key=_size)[:1]
    if count := config.getoption("smallest_cases"):
        items[:] = sorted(items, key=lambda item: (bool(_is_large(item)), _size(item)))[:count]
    if one_in := config.getoption("large_cases"):
        items[:] = [item for item in items if _is_large(item) and _hash(item) % one_in == 0]


def _is_large(item):
    from test.utils.simulation_setup import _LARGE_SHAPE_PATTERNS

    has_large_number = any(pattern in item.name for pattern in _LARGE_SHAPE_PATTERNS)
    return has_large_number or item.get_closest_marker("slow_simulation")


def _hash(item):
    return zlib.crc32(item.name.encode())


def _size(item):
    return math.prod(int(number) or 1 for number in re.findall(r"\d+", item.name))


@pytest.fixture(autouse=True)
def _seeded(request):
    """Many cases draw their inputs without a seed."""
    import torch

    seed = _hash(request.node)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


def _with_packed_results(run_case):
    """On hardware the harness reads a result's bytes as the golden's dtype. Here it would cast."""

    def run(orchestrator, case):
        from test.utils import simulation_setup

        def simulate_kernel(*args):
            outputs = simulate(*args)
            if not any(np.asarray(output).dtype.names for output in outputs):
                return outputs
            goldens = simulation_setup.normalize_golden_output(case.validation_args.golden_output)
            return [
                output.view(golden.dtype) if output.dtype.names else output
                for output, golden in zip(outputs, goldens.values(), strict=True)
            ]

        simulate = simulation_setup.simulate_kernel
        with mock.patch.object(simulation_setup, "simulate_kernel", simulate_kernel):
            return run_case(orchestrator, case)

    return run


def _with_ranks(run_one_rank):
    """The harness can give ranks their own inputs only on hardware."""

    def run(orchestrator, case):
        from test.utils.common_dataclasses import INF_ARTIFACT_DIR_NAME, normalize_golden_output

        ranks, chip = case.inference_args.collective_ranks, case.compiler_input
        if ranks <= 1 and isinstance(case.kernel_input, dict | None):
            return run_one_rank(orchestrator, case)
        kernel = nki_frontend.jit(
            case.kernel_func, platform_target=chip.platform_target.get_nc_gen()
        )
        results = nki_frontend.multi_rank_simulate(
            kernel[chip.logical_nc_config],
            world_size=ranks,
            per_rank_inputs=[((), _inputs_of(case, rank)) for rank in range(ranks)],
        )
        root = Path(orchestrator.get_test_artifact_output_path(), INF_ARTIFACT_DIR_NAME)
        for rank, result in enumerate(results):
            folder = root / f"output_worker_{rank}" if ranks > 1 else root
            folder.mkdir(parents=True, exist_ok=True)
            goldens = normalize_golden_output(case.validation_args.golden_output, rank)
            outputs = result if isinstance(result, list | tuple) else [result]
            for (name, golden), output in zip(goldens.items(), outputs, strict=True):
                np.asarray(output, golden.dtype).tofile(folder / f"{name}.bin")
        return str(root)

    return run


def _inputs_of(case, rank):
    given = case.kernel_input
    inputs = _copied(given if isinstance(given, dict) else given.for_rank(rank))
    return {name.removesuffix(".must_alias_input"): value for name, value in inputs.items()}


def _copied(inputs):
    """A chip updates its own copy. The reference, and other ranks, read the same arrays later."""
    return {name: x.copy("K") if isinstance(x, np.ndarray) else x for name, x in inputs.items()}
