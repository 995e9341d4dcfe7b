// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of copy, memset, tensor_tensor, tensor_reduce and reciprocal.

func.func @copy_extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_copy: `src` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.tensor_copy(dst = %a, src = %b)
  func.return
}

// -----

func.func @copy_unpacks() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_copy: `src` must have an unpacked dtype, found float8_e5m2_x4
  nki.tensor_copy(dst = %a, src = %b)
  func.return
}

// -----

func.func @copy_on_gpsimd() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_copy: the gpsimd engine needs every operand in sbuf, found one in psum
  nki.tensor_copy(dst = %a, src = %p, engine = gpsimd)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @copy_on_the_scalar_engine() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.tensor_copy: the scalar engine of trn1 cannot copy
    nki.tensor_copy(dst = %a, src = %a, engine = scalar)
    func.return
  }
}

// -----

func.func @memset_on_gpsimd() {
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: the gpsimd engine needs every operand in sbuf, found one in psum
  nki.memset(dst = %p, value = 0, engine = gpsimd)
  func.return
}

// -----

func.func @memset_packed() {
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: `value` must be 0 for float8_e5m2_x4, found 1
  nki.memset(dst = %b, value = 1)
  func.return
}

// -----

func.func @memset_fraction() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: `value` must be a whole number that fits int32, found 0.5
  nki.memset(dst = %i, value = 0.5)
  func.return
}

// -----

func.func @memset_range() {
  %i = nki.alloc : !nki.tensor<4x8xi8, sbuf>
  nki.memset(dst = %i, value = -128)
  nki.memset(dst = %i, value = 255)
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: `value` must be a whole number that fits int8, found 256
  nki.memset(dst = %i, value = 256)
  func.return
}

// -----

func.func @binary_extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: `data2` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.tensor_tensor(dst = %a, data1 = %a, data2 = %b, op = add)
  func.return
}

// -----

func.func @both_in_psum() {
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: `data1` and `data2` cannot both be in psum
  nki.tensor_tensor(dst = %p, data1 = %p, data2 = %p, op = add)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @no_magnitudes() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: trn2 has no abs_max
    nki.tensor_tensor(dst = %a, data1 = %a, data2 = %a, op = abs_max)
    func.return
  }
}

// -----

func.func @bits_of_floats() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: bitwise_or needs integers, found float32 in `data2`
  nki.tensor_tensor(dst = %i, data1 = %i, data2 = %a, op = bitwise_or)
  func.return
}

// -----

func.func @packed_arithmetic() {
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: `dst` must have an unpacked dtype, found float8_e5m2_x4
  nki.tensor_tensor(dst = %b, data1 = %b, data2 = %b, op = add)
  func.return
}

// -----

func.func @power_in_psum() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: the gpsimd engine needs every operand in sbuf, found one in psum
  nki.tensor_tensor(dst = %p, data1 = %a, data2 = %a, op = power)
  func.return
}

// -----

func.func @power_on_the_vector_engine() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_tensor: power runs on the gpsimd engine, found `engine` vector
  nki.tensor_tensor(dst = %a, data1 = %a, data2 = %a, op = power, engine = vector)
  func.return
}

// -----

func.func @reduce_partitions() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %r = nki.alloc : !nki.tensor<4x1xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_reduce: `axis` must be the last free axes of (4, 8), found [0, 1]
  nki.tensor_reduce(dst = %r, op = add, data = %a, axis = [0, 1])
  func.return
}

// -----

func.func @reduce_a_middle_axis() {
  %a = nki.alloc : !nki.tensor<4x2x8xf32, sbuf>
  %r = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_reduce: `axis` must be the last free axes of (4, 2, 8), found [1]
  nki.tensor_reduce(dst = %r, op = add, data = %a, axis = [1])
  func.return
}

// -----

func.func @reduce_result() {
  %a = nki.alloc : !nki.tensor<4x2x8xf32, sbuf>
  %r = nki.alloc : !nki.tensor<4x1xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_reduce: `dst` must have 4 partitions of 2 elements, found (4, 1)
  nki.tensor_reduce(dst = %r, op = add, data = %a, axis = [-1])
  func.return
}

// -----

func.func @reduce_bits_of_floats() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %r = nki.alloc : !nki.tensor<4x1xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_reduce: bitwise_and needs integers, found float32 in `data`
  nki.tensor_reduce(dst = %r, op = bitwise_and, data = %a, axis = [1])
  func.return
}

// -----

func.func @negated_bits() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  %r = nki.alloc : !nki.tensor<4x1xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.tensor_reduce: `negate` needs an arithmetic operator, found bitwise_and
  nki.tensor_reduce(dst = %r, op = bitwise_and, data = %i, axis = [1], negate = true)
  func.return
}

// -----

func.func @reciprocal_extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.reciprocal: `data` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.reciprocal(dst = %a, data = %b)
  func.return
}

// -----

func.func @reciprocal_packed() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.reciprocal: `data` must have an unpacked dtype, found float8_e5m2_x4
  nki.reciprocal(dst = %a, data = %b)
  func.return
}
