// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of run-time integers and of index expressions.

func.func @load_a_float() {
  %c = nki.alloc : !nki.tensor<1x1xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_load: `src` must be int32 or int64 or uint32, found float32
  %n = nki.scalar_load(src = %c)
  func.return
}

// -----

func.func @load_two() {
  %c = nki.alloc : !nki.tensor<1x2xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_load: `src` must have one element, found (1, 2)
  %n = nki.scalar_load(src = %c)
  func.return
}

// -----

func.func @store_to_two() {
  %c = nki.alloc : !nki.tensor<2x1xi32, sbuf>
  %n = arith.constant 1 : i32
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_store: `dst` must have one element, found (2, 1)
  nki.scalar_store(dst = %c, value = %n)
  func.return
}

// -----

func.func @store_another_width() {
  %c = nki.alloc : !nki.tensor<1x1xi32, sbuf>
  %n = arith.constant 1 : i64
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_store: `value` must be i32 for int32, found i64
  nki.scalar_store(dst = %c, value = %n)
  func.return
}

// -----

func.func @one_limit() {
  %n = arith.constant 1 : i32
  // CHECK: :[[# @LINE + 1]]: error: nki.index: expected 2 indices, found 1 [invalid-ir]
  %i = nki.index %n within [3]
  func.return
}

// -----

func.func @index_of_a_float() {
  %n = arith.constant 1.0 : f32
  // CHECK: :[[# @LINE + 1]]: error: nki.index: operand 'scalar' at position 0 does not verify
  %i = nki.index %n within [0, 3]
  func.return
}

// -----

func.func @product_of_indices() {
  nki.for affine %i = 0 to 4 {
    // CHECK: :[[# @LINE + 1]]: error: an index may be multiplied only by a constant [invalid-ir]
    nki.for affine %j = 0 to %i * %i {}
  }
  func.return
}

// -----

func.func @division_by_zero() {
  nki.for affine %i = 0 to 4 {
    // CHECK: :[[# @LINE + 1]]: error: an index may be divided only by a positive constant [invalid-ir]
    nki.for affine %j = 0 to %i mod 0 {}
  }
  func.return
}

// -----

func.func @map_with_a_symbol() {
  %n = arith.constant 1 : i32
  // CHECK: :[[# @LINE + 1]]: error: nki.index: expected a map of 0 dimensions and no symbols
  %i = "nki.index"(%n) <{range_map = affine_map<()[s0] -> (0, s0)>}> : (i32) -> index
  func.return
}
