"""Other people's repositories, with their own scripts and tests.

The checkout is a folder of clones, each under the name of its repository. Absent ones are left out.
"""

import functools
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import outcomes
from foreign_pytest import run_pytest
from foreign_script import run_script

SOURCE = "the repositories in docs/figures.md, side by side"
LANDMARK = "."


def _scripts(*lines, import_from=(), **environment):
    """Each line is a glob, and then the arguments."""

    def cases(clone):
        folders = [clone / folder for folder in import_from]
        for pattern, *arguments in map(str.split, lines):
            for path in sorted(clone.glob(pattern)):
                run = functools.partial(
                    run_script, path, arguments, import_from=folders, environment=environment
                )
                yield (
                    " ".join([str(path.relative_to(clone)), *arguments]),
                    lambda _, run=run: [run()],
                )

    return cases


def _tests(path, *arguments, import_from=".", **environment):
    def cases(clone):
        def run(options):
            found = run_pytest(
                clone / path,
                [*arguments, "-p", "suites.seeding", *options],
                import_from=[clone / import_from],
                environment=environment,
            )
            return list(found.values())

        yield " ".join([path, *arguments]), run

    return cases


def _trnsci(name):
    """The tests for a device, and then those for the vendor's simulator. Neither may fall back."""
    strict = {f"{name.upper()}_REQUIRE_NKI": "1"}
    simulated = {f"{name.upper()}_USE_SIMULATOR": "1", **strict}
    return _tests("tests", "-m", "neuron", **strict), _tests("tests/test_nki_sim.py", **simulated)


def _vllm(clone):
    """The kernels and their tests are copied out of their packages, which need all of vLLM."""
    module = Path("vllm/attention/ops/nki_flash_attn.py")
    chosen = "--noconftest", "-k", "block_tables or 16-1-32"  # each attention case is slow

    def run(path, options):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, module).parent.mkdir(parents=True)
            shutil.copy(clone / module, Path(scratch, module))
            tests = Path(shutil.copy(path, scratch))
            return list(run_pytest(tests, [*chosen, *options], import_from=[scratch]).values())

    for name in "test_block_table.py", "test_prefix_prefill.py":
        yield name, functools.partial(run, clone / "tests/neuron/1_core" / name)


def _autocomp(clone):
    """As its evaluator does, put each solution into the harness of the same number, untimed."""
    folders = [*clone.glob("harnesses/trn-*-nki2"), clone / "harnesses/trn-internal"]
    for harness in sorted(path for folder in folders for path in folder.glob("*_test.py")):
        number, text = harness.name.partition("_")[0], harness.read_text(encoding="utf-8")
        (solution,) = clone.glob(f"sols/{harness.parent.name}/{number}_*.py")
        text = text.replace("# SUBSTITUTE HERE", solution.read_text(encoding="utf-8"))
        text = text.replace("benchmark_nki(solution)", "pass")
        run = functools.partial(run_script, harness, text=text)
        yield f"{harness.parent.name}/{harness.name}", lambda _, run=run: [run()]


_ONCE = "--warmup 1 --iters 1"
REPOSITORIES = {
    "asst4-trainium": [
        _scripts(
            "part1/vec_add.py --kernel naive --size 128",
            *(f"part1/vec_add.py --kernel {k} --size 256000" for k in ("tiled", "stream", "alloc")),
        )
    ],
    "asst4-trainium2": [
        _scripts(
            "part1/run_benchmark.py --kernel naive -n 128",
            *(f"part1/run_benchmark.py --kernel {k} -n 256000" for k in ("tiled", "stream")),
            "part1/run_benchmark.py --kernel transpose -n 1024",
        )
    ],
    "autocomp": [_autocomp],
    # These two take kernels from a clone of the library, and the others from the vendor's compiler.
    "neuronx-distributed": [
        _tests(f"test/integration/kernels/{file}", "--noconftest", import_from="../nki-library/src")
        for file in ("test_find_nonzero_indices.py", "test_indexed_flatten.py")
    ],
    "neuronx-distributed-inference": [
        _scripts("contrib/models/GLM-5.2/src/test_mla_attention_nki.py"),
        _tests(
            "test/unit/modules/sliding_window", "--noconftest", "-knumerical", import_from="src"
        ),
    ],
    "nki-autotune": [_scripts("kernel_transforms.py", import_from=["nkigym/src"])],
    "nki-helpers": [_scripts("**/*.py")],
    "NKI-MoE": [_scripts("nki_*.py")],
    "trainium-course-cluster": [_scripts("pcs/examples/*/run_example.py")],
    "trainium-kernel-fusion": [_scripts("kernels/*/[ams]*.py")],
    "trainium-linear-attention": [
        _scripts(
            f"benchmarks/baremetal_benchmark.py {_ONCE}",
            *(
                f"benchmarks/{kind}_attention_benchmark.py --s 256 {_ONCE}"
                for kind in ("based", "chunked", "sliding")
            ),
            import_from=["."],
        )
    ],
    "upstreaming-to-vllm": [_vllm],
    **{
        name: _trnsci(name) for name in ("trnfft", "trnrand", "trnsolver", "trnsparse", "trntensor")
    },
}


def kernels(checkout):
    return {
        f"{name}: {case}": run
        for name, makers in REPOSITORIES.items()
        if (checkout / name).is_dir()
        for cases in makers
        for case, run in cases(checkout / name)
    }


def run(checkout, case, options):
    return case(options)


def summary(by_case):
    by_repository = defaultdict(list)
    for case, found in by_case.items():
        by_repository[case.partition(":")[0]] += found
    return outcomes.summary(by_repository)
