// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of masked copies.

func.func @dma_between_hbm() {
  %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
  %m = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: a masked DMA goes to or from sbuf, and not psum, found shared_hbm to shared_hbm
  nki.masked_copy(dst = %x, src = %x, mask = %m)
  func.return
}

// -----

func.func @dma_from_psum() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  %m = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: a masked DMA goes to or from sbuf, and not psum, found psum to sbuf
  nki.masked_copy(dst = %a, src = %p, mask = %m)
  func.return
}

// -----

func.func @engine_from_hbm() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
  %m = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: expected tiles, found shared_hbm to sbuf
  nki.masked_copy(dst = %a, src = %x, mask = %m, engine = vector)
  func.return
}

// -----

func.func @gpsimd_from_psum() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %p = nki.alloc : !nki.tensor<4x8xf32, psum>
  %m = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: the gpsimd engine needs every operand in sbuf, found one in psum
  nki.masked_copy(dst = %a, src = %p, mask = %m, engine = gpsimd)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @scalar_engine() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %m = nki.alloc : !nki.tensor<4x8xi32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: the scalar engine of trn1 cannot copy
    nki.masked_copy(dst = %a, src = %a, mask = %m, engine = scalar)
    func.return
  }
}

// -----

func.func @packed_conversion() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  %m = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: `src` must have an unpacked dtype, found float8_e5m2_x4
  nki.masked_copy(dst = %a, src = %b, mask = %m)
  func.return
}

// -----

func.func @mask_of_floats() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: `mask` must be int32, found float32
  nki.masked_copy(dst = %a, src = %a, mask = %a)
  func.return
}

// -----

func.func @shapes_differ() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %m = nki.alloc : !nki.tensor<4x2x4xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: `mask` must have shape (4, 8), like `dst`, found (4, 2, 4)
  nki.masked_copy(dst = %a, src = %a, mask = %m)
  func.return
}

// -----

func.func @no_mask() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: expected `where` or `mask`
  nki.masked_copy(dst = %a, src = %a)
  func.return
}

// -----

func.func @too_many_dimensions() {
  %m = nki.alloc : !nki.tensor<4x2x2x2x2x2xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: expected at most 4 free dimensions, found (4, 2, 2, 2, 2, 2)
  nki.masked_copy(dst = %m, src = %m, mask = %m)
  func.return
}

// -----

func.func @too_few_steps() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: a predicate needs a step for each of (4, 8), found [1]
  nki.masked_copy(dst = %a, src = %a, where = [[1] + 0 lt 3])
  func.return
}

// -----

func.func @malformed_predicates() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.masked_copy: `where` must be a map, then a comparison and steps for each result
  "nki.masked_copy"(%a, %a) <{where = ["lt"], operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!nki.tensor<4x8xf32, sbuf>, !nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}
