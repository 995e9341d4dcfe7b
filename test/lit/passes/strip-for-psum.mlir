// RUN: nki-opt %s -p 'nki-strip-for-psum{at=1 width=48},nki-strip-for-psum{at=2 width=48}' | filecheck %s

!tile = !nki.tensor<4x128xf32, sbuf>
!column = !nki.tensor<4x1xf32, sbuf>

// Later chips read two inputs from SBUF at once, and gain nothing.
builtin.module attributes {nki.target = "trn1"} {
  // CHECK-LABEL: @up_to_a_sum(
  // CHECK: nki.for sequential %strip = 0 to 2
  // CHECK-NEXT: %t = nki.alloc {{.*}}<4x48xf32, psum>
  // CHECK: nki.ap %y[0, %strip * 48]
  // CHECK: }
  // CHECK: nki.alloc {{.*}}<4x32xf32, sbuf>
  // CHECK: nki.ap %y[0, 96]
  // CHECK: nki.tensor_reduce(dst = %c, op = add, data = %y
  func.func @up_to_a_sum() {
    %x = nki.alloc : !tile
    %t = nki.alloc : !tile
    %y = nki.alloc : !tile
    %c = nki.alloc : !column
    nki.reciprocal(dst = %t, data = %x) {nki.id = 1}
    nki.tensor_tensor(dst = %y, data1 = %t, data2 = %x, op = add)
    nki.tensor_reduce(dst = %c, op = add, data = %y, axis = [1])
    nki.dma_copy(dst = %y, src = %x)
    func.return
  }

  // CHECK-LABEL: @a_shift(
  // CHECK: not cut into strips: {{.*}} does not take whole rows of `t`
  func.func @a_shift() {
    %t = nki.alloc : !nki.tensor<4x256xf32, sbuf>
    %y = nki.alloc : !tile
    %left = nki.ap %t[0, 0] [[256, 4], [1, 128]] : !tile
    %right = nki.ap %t[0, 1] [[256, 4], [1, 128]] : !tile
    nki.reciprocal(dst = %left, data = %y) {nki.id = 2}
    nki.tensor_tensor(dst = %y, data1 = %right, data2 = %y, op = add)
    func.return
  }
}
