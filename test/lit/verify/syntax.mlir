// RUN: nki-opt %s --split-input-file --parsing-diagnostics | filecheck %s

// Text that does not parse.

func.func @unknown_op() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: Operation nki.teleport is not registered
  nki.teleport(dst = 1)
  func.return
}

// -----

func.func @unknown_field() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 3]]:24: error: unexpected field `valeu`: expected one of value, engine
  // CHECK-NEXT: nki.memset(dst = %a, valeu = 0)
  // CHECK-NEXT: {{^ +\^$}}
  nki.memset(dst = %a, valeu = 0)
  func.return
}

// -----

func.func @repeated_field() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: unexpected field `dst`: expected one of value, engine
  nki.memset(dst = %a, dst = %a)
  func.return
}

// -----

func.func @fault_at_a_string() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: Expected '='
  %a "nki.alloc"() : () -> !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @undefined_value() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: %a is not defined here
  nki.memset(dst = %a, value = 0)
  func.return
}

// -----

func.func @tile_that_outlives_its_region() {
  nki.scope allocation {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  }
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: %a is not defined here
  nki.memset(dst = %a, value = 0)
  func.return
}

// -----

func.func @foreign_element_type() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: f64 is not an element type of NKI
  %a = nki.alloc : !nki.tensor<4x8xf64, sbuf>
  func.return
}

// -----

func.func @unknown_space() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: Expected `sbuf`, `psum`
  %a = nki.alloc : !nki.tensor<4x8xf32, cache>
  func.return
}

// -----

func.func @unknown_modifier() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: expected one of mutable, immutable, par_dim
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf, volatile>
  func.return
}

// -----

func.func @half_a_byte() {
  %x = nki.alloc : !nki.tensor<1xi8, shared_hbm>
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: expected two hexadecimal digits for each byte
  nki.constant(dst = %x, data = int8 "0x1")
  func.return
}

// -----

func.func @triple() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: expected a pair of integers, found 3
  nki.iota(dst = %a, pattern = [[1, 8, 1]])
  func.return
}

// -----

func.func @word_for_an_index() {
  %n = arith.constant 1 : i32
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: expected an index, found a value of type i32
  nki.for dynamic %i = 0 to %n {}
  func.return
}

// -----

func.func @condition_of_another_kind() {
  %a = nki.alloc : !nki.tensor<4x4xf32, sbuf>
  %p = nki.alloc : !nki.tensor<4x4xf32, psum>
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: `accumulate` must be true, false or a comparison with `gt`
  nki.nc_matmul(dst = %p, stationary = %a, moving = %a, accumulate = 1 eq 0)
  func.return
}

// -----

func.func @directive_with_too_much() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: #nki.multi_buffer takes ['factor'], found 2 integers
  nki.for affine %i = 0 to 4 [#nki.multi_buffer<2, 2>] {}
  func.return
}

// -----

func.func @directive_with_too_little() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: #nki.multi_buffer needs its `factor`
  nki.for affine %i = 0 to 4 [#nki.multi_buffer] {}
  func.return
}

// -----

func.func @step_beyond_64_bits() {
  // CHECK: :[[# @LINE + 1]]:{{\d+}}: error: Integer value 99999999999999999999 is out of range
  nki.for affine %i = 0 to 4 step 99999999999999999999 {}
  func.return
}
