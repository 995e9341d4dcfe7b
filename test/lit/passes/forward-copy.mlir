// RUN: nki-opt %s -p 'nki-forward-copy{at=1},nki-forward-copy{at=2},nki-forward-copy{at=3},nki-forward-copy{at=4},nki-forward-copy{at=5}' | filecheck %s

!tile = !nki.tensor<4x128xf32, sbuf>
!half = !nki.tensor<4x128xbf16, sbuf>
!bank = !nki.tensor<4x128xf32, psum>

// CHECK-LABEL: @out_of_psum(
// CHECK-NOT: nki.tensor_copy
// CHECK: nki.activation(dst = %y, op = exp, data = %p)
func.func @out_of_psum() {
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  %p = nki.alloc : !bank
  nki.tensor_copy(dst = %t, src = %p) {nki.id = 1}
  nki.activation(dst = %y, op = exp, data = %t)
  func.return
}

// CHECK-LABEL: @widened_and_read_in_parts(
// CHECK-NOT: nki.tensor_copy
// CHECK: %[[PART:.*]] = nki.ap %x[0, %i * 32] {{.*}}<4x32xbf16, sbuf>
// CHECK-NEXT: data = %[[PART]]
func.func @widened_and_read_in_parts() {
  %t = nki.alloc : !tile
  %x = nki.alloc : !half
  %y = nki.alloc : !nki.tensor<4x32xf32, sbuf>
  nki.tensor_copy(dst = %t, src = %x) {nki.id = 2}
  nki.for affine %i = 0 to 4 {
    %part = nki.ap %t[0, %i * 32] [[128, 4], [1, 32]] : !nki.tensor<4x32xf32, sbuf>
    nki.reciprocal(dst = %y, data = %part)
  }
  func.return
}

// CHECK-LABEL: @a_source_that_changes(
// CHECK: not forwarded: {{.*}} changes `x` in between
func.func @a_source_that_changes() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  nki.tensor_copy(dst = %t, src = %x) {nki.id = 3}
  nki.memset(dst = %x, value = 0.0)
  nki.reciprocal(dst = %y, data = %t)
  func.return
}

// CHECK-LABEL: @two_inputs_in_psum(
// CHECK: not forwarded: {{.*}} cannot both be in psum
func.func @two_inputs_in_psum() {
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  %p = nki.alloc : !bank
  %q = nki.alloc : !bank
  nki.tensor_copy(dst = %t, src = %p) {nki.id = 4}
  nki.tensor_tensor(dst = %y, data1 = %t, data2 = %q, op = add)
  func.return
}

// CHECK-LABEL: @into_a_scalar(
// CHECK-NOT: nki.tensor_copy
// CHECK: [[COUNT:%[a-z0-9_]+]] = nki.scalar_load(src = %word)
// CHECK: nki.scalar_store(dst = %kept, value = [[COUNT]])
func.func @into_a_scalar() {
  %word = nki.alloc : !nki.tensor<1x1xi32, sbuf>
  %copy = nki.alloc : !nki.tensor<1x1xi32, sbuf>
  %kept = nki.alloc : !nki.tensor<1x1xi32, sbuf>
  nki.tensor_copy(dst = %copy, src = %word) {nki.id = 5}
  %count = nki.scalar_load(src = %copy)
  nki.scalar_store(dst = %kept, value = %count)
  func.return
}
