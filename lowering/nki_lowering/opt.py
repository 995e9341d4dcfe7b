"""`nki-opt`: xDSL's driver, with this dialect, its passes and located errors."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from nki_dialect import NKI
from nki_dialect.text import parse_module
from nki_dialect.verification import verify
from nki_lowering.pipeline import available_passes, parse_pipeline


class _Output(StringIO):
    def close(self) -> None:
        """The driver closes its output, but we still need the text."""


class NkiOptMain(xDSLOptMain):
    version_format = "nki-opt, built on xDSL {xdsl_version}"

    def register_all_dialects(self) -> None:
        super().register_all_dialects()
        self.ctx.register_dialect(NKI.name, lambda: NKI)

    def register_all_passes(self) -> None:
        super().register_all_passes()
        self.available_passes |= available_passes()

    def setup_pipeline(self) -> None:
        """Put the located verifier in the place of xDSL's."""
        parse_pipeline(self.args.passes)
        verifies, self.args.disable_verify = not self.args.disable_verify, True
        super().setup_pipeline()
        report = self.pipeline.callback

        def between(before: ModulePass | None, module: ModuleOp, after: ModulePass | None) -> None:
            if verifies:
                verify(module)
            if report is not None:
                report(before, module, after)

        self.pipeline = PassPipeline(self.pipeline.passes, between)

    def parse_chunk(
        self, chunk: IO[bytes], file_extension: str, start_offset: int = 0
    ) -> ModuleOp | None:
        if parse_spec(self.args.frontend or file_extension).name != "mlir":
            return super().parse_chunk(chunk, file_extension, start_offset)
        return parse_module(
            chunk.read(),
            self.get_input_name(),
            self.ctx,
            line_offset=start_offset,
            implicit_module=not self.args.no_implicit_module,
        )

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        stream, extension = super().get_input_stream()
        return stream, extension if extension in self.available_frontends else "mlir"

    def prepare_output(self) -> IO[str]:
        return sys.stdout if self.args.output_file in (None, "-") else self._output

    def run(self) -> None:
        """A file is written only once all has gone well, so a failure leaves it as it was."""
        self._output = _Output()
        super().run()
        if self.args.output_file not in (None, "-"):
            Path(self.args.output_file).write_text(self._output.getvalue(), encoding="utf-8")


def main(args: Sequence[str] | None = None) -> int:
    try:
        NkiOptMain("Parse, verify, transform and print NKI programs.", args).run()
    except ParseError as error:
        print(f"{error.span.get_location()}: error: {error.msg}", file=sys.stderr)
        print(*str(error).splitlines()[1:3], sep="\n", file=sys.stderr)
    except DiagnosticException as error:
        print(error, file=sys.stderr)
    except (OSError, ValueError, ArgSpecParseError) as error:
        print(f"nki-opt: error: {error}", file=sys.stderr)
    except RecursionError:
        print("nki-opt: error: the program is nested too deeply", file=sys.stderr)
    else:
        return 0
    return 1
