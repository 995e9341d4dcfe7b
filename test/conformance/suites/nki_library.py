"""The `fast` cases of the vendor's kernel library: on trn2, and on trn3 those that need it."""

import tempfile

from foreign_pytest import run_pytest
from outcomes import Verdict

SOURCE = "aws-neuron/nki-library at tag 2.29"
LANDMARK = "src/nkilib_src"


def run(checkout, options):
    def on(target, *selection):
        arguments = ["-p", "suites.nki_library_harness", str(checkout / "test" / "integration")]
        arguments += ["-m", "fast", "--test-mode=simulation", f"--platform-target={target}"]
        arguments += ["--force-local-cleanup", "--continue-on-collection-errors"]
        return run_pytest(
            [*arguments, *selection, *options],
            paths=[checkout, checkout / "src"],
            environment={
                "NEURON_PLATFORM_TARGET_OVERRIDE": target,
                "NEURON_PYTHONHASHSEED": "0",  # upstream draws some cases at random
                "PYTHONHASHSEED": "0",
            },
        )

    outcomes = on("trn2")
    done = [case for case, outcome in outcomes.items() if not _needs_trn3(outcome)]
    with tempfile.NamedTemporaryFile("w") as listing:
        print(*done, sep="\n", file=listing, flush=True)
        outcomes |= on("trn3", f"--except-cases={listing.name}")
    return list(outcomes.values())


def _needs_trn3(outcome):
    return outcome.verdict == Verdict.SKIPPED and "trn3" in outcome.reason.lower()
