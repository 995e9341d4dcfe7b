// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of loops, branches, scopes and directives.

func.func @zero_step() {
  // CHECK: :[[# @LINE + 1]]: error: nki.for: expected a positive step, found 0
  nki.for affine %i = 0 to 4 step 0 {}
  func.return
}

// -----

func.func @static_loop_with_a_run_time_bound() {
  %n = arith.constant 1 : i32
  %end = nki.index %n within [0, 8]
  // CHECK: :[[# @LINE + 1]]: error: nki.for: a loop with a run-time bound must be dynamic, found sequential
  nki.for sequential %i = 0 to %end {}
  func.return
}

// -----

func.func @loop_without_an_index() {
  // CHECK: :[[# @LINE + 1]]: error: nki.for: expected the block arguments (index), found (i32)
  "nki.for"() <{axis = #nki<axis affine>, bounds_map = affine_map<() -> (0, 4)>, step = 1}> ({
  ^bb0(%i: i32):
  }) : () -> ()
  func.return
}

// -----

func.func @step_of_another_type() {
  // CHECK: :[[# @LINE + 1]]: error: nki.for: {{.*}}i128
  "nki.for"() <{axis = #nki<axis affine>, bounds_map = affine_map<() -> (0, 4)>, step = 1 : i128}> ({
  ^bb0(%i: index):
  }) : () -> ()
  func.return
}

// -----

func.func @loop_with_one_bound() {
  // CHECK: :[[# @LINE + 1]]: error: nki.for: expected 2 indices, found 1
  "nki.for"() <{axis = #nki<axis affine>, bounds_map = affine_map<() -> (4)>, step = 1}> ({
  ^bb0(%i: index):
  }) : () -> ()
  func.return
}

// -----

func.func @stray_piece() {
  // CHECK: :[[# @LINE + 1]]: error: nki.unrolled: expected only loops and iterations inside, found nki.alloc
  nki.unrolled affine {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  }
  func.return
}

// -----

func.func @stray_iteration() {
  // CHECK: :[[# @LINE + 1]]: error: nki.scope: an iteration belongs in nki.unrolled
  nki.scope iteration {}
  func.return
}

// -----

func.func @program_of_another_scope() {
  // CHECK: :[[# @LINE + 1]]: error: nki.scope: only a kernel scope belongs to a program
  nki.scope allocation program [0] {}
  func.return
}

// -----

func.func @program_without_an_index() {
  // CHECK: :[[# @LINE + 1]]: error: nki.scope: `program` needs at least one index
  "nki.scope"() <{kind = #nki<scope_kind kernel>, program = array<i64>}> ({
  ^bb0:
  }) : () -> ()
  func.return
}

// -----

func.func @nested_kernel() {
  nki.scope kernel {
    // CHECK: :[[# @LINE + 1]]: error: nki.scope: a kernel scope cannot be nested
    nki.scope kernel {}
  }
  func.return
}

// -----

func.func @stage_without_a_number() {
  nki.scope stages {
    // CHECK: :[[# @LINE + 1]]: error: nki.scope: a stage needs its #nki.pipeline_stage directive, and no other
    nki.scope stage {}
  }
  func.return
}

// -----

func.func @stray_stage() {
  // CHECK: :[[# @LINE + 1]]: error: nki.scope: a stage belongs in a scope of stages
  nki.scope stage [#nki.pipeline_stage<0>] {}
  func.return
}

// -----

func.func @branch_on_a_word() {
  %n = arith.constant 1 : i32
  // CHECK: :[[# @LINE + 1]]: error: nki.if: expected one i1 condition
  nki.if %n {}
  func.return
}

// -----

func.func @predicate_on_a_word() {
  %n = arith.constant 1 : i32
  // CHECK: :[[# @LINE + 1]]: error: nki.if: expected indices
  "nki.if"(%n) <{differences = affine_map<(d0) -> (d0)>, comparisons = ["eq"]}> ({
  ^bb0:
  }, {}) : (i32) -> ()
  func.return
}

// -----

func.func @unknown_comparison() {
  // CHECK: :[[# @LINE + 1]]: error: nki.if: unknown comparison "near"
  "nki.if"() <{differences = affine_map<() -> (0)>, comparisons = ["near"]}> ({
  ^bb0:
  }, {}) : () -> ()
  func.return
}

// -----

func.func @comparisons_without_differences() {
  %bit = arith.constant true
  // CHECK: :[[# @LINE + 1]]: error: nki.if: `differences` and `comparisons` go together
  "nki.if"(%bit) <{comparisons = ["eq"]}> ({
  ^bb0:
  }, {}) : (i1) -> ()
  func.return
}

// -----

func.func @two_blocks_after_else() {
  %bit = arith.constant true
  // CHECK: :[[# @LINE + 1]]: error: nki.if: 'nki.if' does not contain single-block regions
  "nki.if"(%bit) ({
  ^bb0:
  }, {
  ^bb1:
  ^bb2:
  }) : (i1) -> ()
  func.return
}

// -----

func.func @while_without_a_condition() {
  // CHECK: :[[# @LINE + 1]]: error: nki.while: expected nki.continue at the end
  nki.while {}
  func.return
}

// -----

func.func @stray_continue() {
  %bit = arith.constant true
  nki.scope hint {
    // CHECK: :[[# @LINE + 1]]: error: nki.continue: {{.*}}expects parent op 'nki.while'
    nki.continue if %bit
  }
  func.return
}

// -----

func.func @foreign_directive() {
  // CHECK: :[[# @LINE + 1]]: error: nki.for: Unsupported directive "fast"
  nki.for affine %i = 0 to 4 ["fast"] {}
  func.return
}

// -----

func.func @repeated_directive() {
  // CHECK: :[[# @LINE + 1]]: error: nki.for: a loop takes one nki.multi_buffer directive, found 2
  nki.for affine %i = 0 to 4 [#nki.multi_buffer<2>, #nki.multi_buffer<3>] {}
  func.return
}

// -----

func.func @no_buffers() {
  // CHECK: :[[# @LINE + 1]]: error: expected at least one buffer, found 0
  nki.for affine %i = 0 to 4 [#nki.multi_buffer<0>] {}
  func.return
}

// -----

func.func @no_stages() {
  // CHECK: :[[# @LINE + 1]]: error: expected at least one stage, found 0
  nki.for affine %i = 0 to 4 [#nki.auto_pipeline<0>] {}
  func.return
}

// -----

func.func @negative_order() {
  // CHECK: :[[# @LINE + 1]]: error: stages and their order count from 0, found -1
  nki.scope hint [#nki.pipeline_stage<0, -1>] {}
  func.return
}
