// RUN: nki-opt %s -p 'nki-fold-reduction{at=1},nki-fold-reduction{at=2},nki-fold-reduction{at=3}' | filecheck %s

!tile = !nki.tensor<4x512xf32, sbuf>
!column = !nki.tensor<4x1xf32, sbuf>
!bank = !nki.tensor<4x512xf32, psum>

// CHECK-LABEL: @a_sum(
// CHECK: nki.activation(dst = %t, op = exp, data = %x, reduce_op = add, reduce_res = %c, reduce_cmd = reset_reduce)
// CHECK-NEXT: nki.reciprocal
// CHECK-NEXT: func.return
func.func @a_sum() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %c = nki.alloc : !column
  nki.activation(dst = %t, op = exp, data = %x)
  nki.reciprocal(dst = %x, data = %t)
  nki.tensor_reduce(dst = %c, op = add, data = %t, axis = [1]) {nki.id = 1}
  func.return
}

// CHECK-LABEL: @a_maximum(
// CHECK: nki.tensor_scalar_reduce(dst = %t, data = %p, op0 = multiply, operand0 = 1.0, reduce_op = maximum, reduce_res = %c)
func.func @a_maximum() {
  %t = nki.alloc : !tile
  %p = nki.alloc : !bank
  %c = nki.alloc : !column
  nki.tensor_copy(dst = %t, src = %p)
  nki.tensor_reduce(dst = %c, op = maximum, data = %t, axis = [1]) {nki.id = 2}
  func.return
}

// CHECK-LABEL: @registers_in_use(
// CHECK: not folded: the kernel keeps a value in the scalar engine's reduction registers
func.func @registers_in_use() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %c = nki.alloc : !column
  nki.activation(dst = %t, op = exp, data = %x)
  nki.tensor_reduce(dst = %c, op = add, data = %t, axis = [1]) {nki.id = 3}
  nki.activation(dst = %x, op = exp, data = %x, reduce_op = add, reduce_cmd = reduce)
  func.return
}
