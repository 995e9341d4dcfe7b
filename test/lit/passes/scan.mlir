// RUN: nki-opt %s -p 'nki-scan{at=1},nki-scan{at=2},nki-scan{at=3}' | filecheck %s

!tile = !nki.tensor<128x64xf32, sbuf>
!column = !nki.tensor<128x1xf32, sbuf>
!pair = !nki.tensor<128x2xf32, sbuf>

// CHECK-LABEL: @in_place(
// CHECK-NOT: nki.for
// CHECK:     nki.memset(dst = %constant, value = 1.0)
// CHECK:     nki.tensor_tensor_scan({{.*}}data0 = %constant{{.*}}op0 = multiply, op1 = subtract, reverse1 = true)
func.func @in_place() {
  %x = nki.alloc : !tile
  nki.for sequential %j = 0 to 63 {
    %last = nki.ap %x[0, %j] [[64, 128], [1, 1]] : !column
    %next = nki.ap %x[0, %j + 1] [[64, 128], [1, 1]] : !column
    nki.tensor_tensor(dst = %next, data1 = %next, data2 = %last, op = subtract) {nki.id = 1}
  }
  func.return
}

// CHECK-LABEL: @two_lanes_with_a_state(
// CHECK: nki.for sequential %lane = 0 to 2
// CHECK:   nki.ap %state[0, %lane]
// CHECK:   nki.tensor_tensor_scan({{.*}}op0 = multiply, op1 = add)
// CHECK:   nki.ap %y[0, %lane * 32 + 31]
// CHECK:   nki.tensor_copy
func.func @two_lanes_with_a_state() {
  %x = nki.alloc : !tile
  %y = nki.alloc : !tile
  %state = nki.alloc : !pair
  nki.for sequential %j = 0 to 32 {
    %term = nki.ap %x[0, %j] [[64, 128], [32, 2]] : !pair
    %sum = nki.ap %y[0, %j] [[64, 128], [32, 2]] : !pair
    nki.tensor_tensor(dst = %state, data1 = %state, data2 = %term, op = add) {nki.id = 2}
    nki.tensor_copy(dst = %sum, src = %state)
  }
  func.return
}

// CHECK-LABEL: @second_order(
// CHECK: not made a scan: it reads more of `x` than the last column
func.func @second_order() {
  %x = nki.alloc : !tile
  nki.for sequential %j = 0 to 62 {
    %older = nki.ap %x[0, %j] [[64, 128], [1, 1]] : !column
    %last = nki.ap %x[0, %j + 1] [[64, 128], [1, 1]] : !column
    %next = nki.ap %x[0, %j + 2] [[64, 128], [1, 1]] : !column
    nki.tensor_tensor(dst = %next, data1 = %last, data2 = %older, op = add) {nki.id = 3}
  }
  func.return
}
