// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of the instructions with two stages.

func.func @extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: `data` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.tensor_scalar(dst = %a, data = %b, op0 = abs)
  func.return
}

// -----

func.func @operand_shape() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: `operand0` must have shape (4, 1), found (4, 8)
  nki.tensor_scalar(dst = %a, data = %a, op0 = add, operand0 = %a)
  func.return
}

// -----

func.func @rsqrt_in_psum() {
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: the gpsimd engine needs every operand in sbuf, found one in psum
  nki.tensor_scalar(dst = %p, data = %p, op0 = rsqrt)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @no_magnitudes() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: trn1 has no abs_min
    nki.tensor_scalar(dst = %a, data = %a, op0 = abs, op1 = abs_min, operand1 = 1)
    func.return
  }
}

// -----

func.func @bits_of_a_fraction() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: bitwise_and needs integers, found 1.5
  nki.tensor_scalar(dst = %i, data = %i, op0 = bitwise_and, operand0 = 1.5)
  func.return
}

// -----

func.func @operand_without_operator() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: `operand1` needs `op1`
  nki.tensor_scalar(dst = %a, data = %a, op0 = abs, operand1 = 2)
  func.return
}

// -----

func.func @operand_of_a_unary_operator() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: `operand0` must be None for abs
  nki.tensor_scalar(dst = %a, data = %a, op0 = abs, operand0 = 2)
  func.return
}

// -----

func.func @operator_without_operand() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: add needs `operand1`
  nki.tensor_scalar(dst = %a, data = %a, op0 = abs, op1 = add)
  func.return
}

// -----

func.func @bits_then_arithmetic() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: `op0` and `op1` must both be bitwise, or both be arithmetic
  nki.tensor_scalar(dst = %i, data = %i, op0 = invert, op1 = add, operand1 = 1)
  func.return
}

// -----

func.func @bits_on_the_scalar_engine() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: invert runs on the vector engine, found `engine` scalar
  nki.tensor_scalar(dst = %i, data = %i, op0 = invert, engine = scalar)
  func.return
}

// -----

func.func @narrow_operand() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %c = nki.alloc : !nki.tensor<4x1xbf16, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_scalar: `operand0` must be float32, found bfloat16
  nki.tensor_scalar(dst = %a, data = %a, op0 = add, operand0 = %c)
  func.return
}

// -----

func.func @whole_tile_extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_tensor_tensor: `operand1` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.scalar_tensor_tensor(dst = %a, data = %a, op0 = add, operand0 = 1, op1 = add, operand1 = %b)
  func.return
}

// -----

func.func @column_shape() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_tensor_tensor: `operand0` must have shape (4, 1), found (4, 8)
  nki.scalar_tensor_tensor(dst = %a, data = %a, op0 = add, operand0 = %a, op1 = add, operand1 = %a)
  func.return
}

// -----

func.func @both_in_psum() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_tensor_tensor: `data` and `operand1` cannot both be in psum
  nki.scalar_tensor_tensor(dst = %a, data = %p, op0 = add, operand0 = 1, op1 = add, operand1 = %p)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @no_magnitudes_of_tiles() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.scalar_tensor_tensor: trn2 has no abs_max
    nki.scalar_tensor_tensor(dst = %a, data = %a, op0 = abs_max, operand0 = 1, op1 = add, operand1 = %a)
    func.return
  }
}

// -----

func.func @packed() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_tensor_tensor: `data` must have an unpacked dtype, found float8_e5m2_x4
  nki.scalar_tensor_tensor(dst = %a, data = %b, op0 = add, operand0 = 1, op1 = add, operand1 = %a)
  func.return
}
