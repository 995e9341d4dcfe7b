// RUN: nki-opt %s -p 'nki-combine-terms{at=1},nki-combine-terms{at=2},nki-combine-terms{at=3},nki-combine-terms{at=4}' | filecheck %s

!tile = !nki.tensor<4x512xf32, sbuf>

// CHECK-LABEL: @numbers(
// CHECK: nki.activation(dst = %y, op = exp, data = %x, bias = 6.0, scale = -3.0)
func.func @numbers() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  nki.tensor_scalar(dst = %t, data = %x, op0 = subtract, operand0 = 2.0, reverse0 = true)
  nki.activation(dst = %y, op = exp, data = %t, scale = 3.0) {nki.id = 1}
  func.return
}

// CHECK-LABEL: @a_decay(
// CHECK: nki.tensor_scalar(dst = %y, data = %x, op0 = multiply, operand0 = 0.75)
func.func @a_decay() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  nki.tensor_scalar(dst = %t, data = %x, op0 = multiply, operand0 = 0.25)
  nki.tensor_tensor(dst = %y, data1 = %x, data2 = %t, op = subtract) {nki.id = 2}
  func.return
}

// CHECK-LABEL: @a_square(
// CHECK: nki.activation(dst = %y, op = square, data = %x, scale = 0.5)
func.func @a_square() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  nki.tensor_scalar(dst = %t, data = %x, op0 = multiply, operand0 = 0.25)
  nki.tensor_tensor(dst = %y, data1 = %t, data2 = %x, op = multiply) {nki.id = 3}
  func.return
}

// CHECK-LABEL: @a_maximum(
// CHECK: not combined: maximum is not linear
func.func @a_maximum() {
  %x = nki.alloc : !tile
  %t = nki.alloc : !tile
  %y = nki.alloc : !tile
  nki.tensor_scalar(dst = %t, data = %x, op0 = maximum, operand0 = 0.0)
  nki.tensor_scalar(dst = %y, data = %t, op0 = multiply, operand0 = 2.0) {nki.id = 4}
  func.return
}
