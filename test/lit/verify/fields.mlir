// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// What the fields of any instruction refuse, in the custom and the generic form.

func.func @missing_operand() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `src` must be a tensor in sbuf or psum, found None
  nki.tensor_copy(dst = %a)
  func.return
}

// -----

func.func @number_for_a_tile() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `src` must be a tensor in sbuf or psum, found 1
  nki.tensor_copy(dst = %a, src = 1)
  func.return
}

// -----

func.func @tile_for_a_number() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `value` must be a number, found a tensor (4, 8) float32 in sbuf
  nki.memset(dst = %a, value = %a)
  func.return
}

// -----

func.func @huge_integer() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `value` must be an integer within 64 bits, found 9223372036854775808
  nki.memset(dst = %a, value = 9223372036854775808)
  func.return
}

// -----

func.func @unknown_choice() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `engine` must be one of unknown, vector, gpsimd, found 'tensor'
  nki.memset(dst = %a, value = 0, engine = tensor)
  func.return
}

// -----

func.func @empty_pair() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `pattern` must be a list of [step, count] pairs with positive counts
  nki.iota(dst = %a, pattern = [[1, 0]])
  func.return
}

// -----

func.func @tile_for_a_scalar() {
  %c = nki.alloc : !nki.tensor<1x1xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `value` must be an NkiScalar, found a tensor (1, 1) int32 in sbuf
  nki.scalar_store(dst = %c, value = %c)
  func.return
}

// -----

func.func @generic_missing_field() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: `value` must be a number, found None
  "nki.memset"(%a) <{operandSegmentSizes = array<i32: 1, 0>}> : (!nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_property_type() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: {{.*}}"one"
  "nki.memset"(%a) <{value = "one", operandSegmentSizes = array<i32: 1, 0>}> : (!nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_unknown_property() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: property 'colour' is not defined
  "nki.memset"(%a) <{value = 1, colour = 2, operandSegmentSizes = array<i32: 1, 0>}> : (!nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_segments() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: {{.*}}operandSegmentSizes
  "nki.memset"(%a) <{value = 1, operandSegmentSizes = array<i32: 1>}> : (!nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_segments_miss_an_operand() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: operand count (2) does not match with the total size (1)
  "nki.memset"(%a, %a) <{value = 1, operandSegmentSizes = array<i32: 1, 0>}> : (!nki.tensor<4x8xf32, sbuf>, !nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_tile_and_number() {
  %a = nki.alloc : !nki.tensor<4x1xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `bias` must be either a tensor or a number, found both
  "nki.activation"(%a, %a, %a) <{op = "exp", bias = 1.0, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}> : (!nki.tensor<4x1xf32, sbuf>, !nki.tensor<4x1xf32, sbuf>, !nki.tensor<4x1xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_half_a_pair() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.iota: expected pairs of integers, found 3 integers
  "nki.iota"(%a) <{pattern = array<i64: 1, 8, 1>, operandSegmentSizes = array<i32: 1, 0>}> : (!nki.tensor<4x8xf32, sbuf>) -> ()
  func.return
}

// -----

func.func @generic_indices_without_a_map() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  nki.for affine %i = 0 to 2 {
    // CHECK: :[[# @LINE + 1]]: error: nki.iota: `offset` must be a map of its indices, found None
    "nki.iota"(%a, %i) <{pattern = array<i64: 1, 8>, operandSegmentSizes = array<i32: 1, 1>}> : (!nki.tensor<4x8xf32, sbuf>, index) -> ()
  }
  func.return
}

// -----

func.func @generic_result_type() {
  %c = nki.alloc : !nki.tensor<1x1xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.scalar_load: the type of the result does not follow from the operands
  %n = "nki.scalar_load"(%c) <{operandSegmentSizes = array<i32: 1>}> : (!nki.tensor<1x1xi32, sbuf>) -> i64
  func.return
}
