// RUN: %roundtrip

builtin.module {
  func.func @loops() {
    nki.for affine %i = 0 to 8 [#nki.multi_buffer<2>, #nki.lexical_scope] {
      nki.for sequential %j = %i floordiv 2 to (%i * 3 + 1) mod 5 + 8 step 2 [#nki.no_reorder] {
      }
    }
    nki.for affine %k = -4 to 4 [#nki.auto_pipeline<3>] attributes {note = "kept"} {
    }
    nki.unrolled sequential [#nki.multi_buffer<2>] {
      nki.for sequential %run = 0 to 63 {
      }
      nki.scope iteration {
      }
    }
    func.return
  }
  func.func @predicates() {
    nki.for affine %i = 0 to 8 {
      nki.for affine %j = 0 to 8 {
        nki.if (%i eq 0, %j ne 3, %i - %j lt -2, %i * -1 le 4, %i mod 2 gt 0, %i + %j ge 1) {
        }
        nki.if (%i lt 4) {
          %then = nki.alloc : !nki.tensor<4x8xf32, sbuf>
        } else {
          %else = nki.alloc : !nki.tensor<4x8xf32, sbuf>
        }
      }
    }
    func.return
  }
  func.func @scopes() {
    nki.scope kernel program [0, 1] {
      nki.scope allocation {
        nki.scope no_reorder {
        }
      }
      nki.scope sync {
      }
      nki.scope hint [#nki.multi_buffer<2>] {
      }
      nki.for affine %i = 0 to 8 {
        nki.scope stages {
          nki.scope stage [#nki.pipeline_stage<0>] {
          }
          nki.scope stage [#nki.pipeline_stage<1, 0>] {
          }
        }
      }
    }
    func.return
  }
  func.func @run_time_values(%count: !nki.tensor<1xi32, shared_hbm>) {
    %wide = nki.alloc : !nki.tensor<1x1xi64, sbuf>
    %long = nki.scalar_load(src = %wide, engine = vector) {name = "long"}
    nki.scalar_store(dst = %wide, value = %long, engine = gpsimd)
    %n = nki.scalar_load(src = %count)
    %end = nki.index %n within [0, 64] {name = "end"}
    nki.for dynamic %i = 0 to %end {
      %row = nki.index %n within [%i, %i + 8]
    }
    %one = arith.constant 1 : i32
    nki.while {
      %left = nki.scalar_load(src = %count)
      %fewer = arith.subi %left, %one : i32
      %more = arith.cmpi sge, %fewer, %one : i32
      nki.if %more {
        nki.scalar_store(dst = %count, value = %fewer)
      }
      nki.continue if %more
    }
    func.return
  }
}
