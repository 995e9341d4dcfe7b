// RUN: nki-opt %s -p 'nki-drop-rounding{at=1},nki-drop-rounding{at=2},nki-drop-rounding{at=3},nki-drop-rounding{at=4}' | filecheck %s

!tile = !nki.tensor<4x512xf32, sbuf>
!half = !nki.tensor<4x512xbf16, sbuf>
!column = !nki.tensor<4x1xf32, sbuf>
!bank = !nki.tensor<4x512xf32, psum>

// CHECK-LABEL: @a_scale(
// CHECK: nki.activation(dst = %y, op = exp, data = %x, scale = 0.3)
func.func @a_scale() {
  %x = nki.alloc : !tile
  %y = nki.alloc : !tile
  %t = nki.alloc : !half
  nki.tensor_scalar(dst = %t, data = %x, op0 = multiply, operand0 = 0.3)
  nki.activation(dst = %y, op = exp, data = %t) {nki.id = 1}
  func.return
}

// CHECK-LABEL: @a_copy_out_of_psum(
// CHECK: nki.reciprocal(dst = %y, data = %p)
func.func @a_copy_out_of_psum() {
  %y = nki.alloc : !tile
  %t = nki.alloc : !half
  %p = nki.alloc : !bank
  nki.tensor_copy(dst = %t, src = %p) {nki.id = 2}
  nki.reciprocal(dst = %y, data = %t)
  func.return
}

// CHECK-LABEL: @a_sum(
// CHECK: nki.activation(dst = %t, op = exp, data = %x, reduce_op = add, reduce_res = %c
func.func @a_sum() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !half
  %c = nki.alloc : !column
  nki.activation(dst = %t, op = exp, data = %x)
  nki.tensor_reduce(dst = %c, op = add, data = %t, axis = [1]) {nki.id = 3}
  func.return
}

// CHECK-LABEL: @a_cast_to_integers(
// CHECK: not folded: `data` is no narrow float
func.func @a_cast_to_integers() {
  %x = nki.alloc : !tile
  %y = nki.alloc : !tile
  %t = nki.alloc : !nki.tensor<4x512xi32, sbuf>
  nki.tensor_scalar(dst = %t, data = %x, op0 = multiply, operand0 = 0.3)
  nki.activation(dst = %y, op = exp, data = %t) {nki.id = 4}
  func.return
}
