// RUN: nki-opt %s -p 'nki-collect{transfer=1},nki-collect{transfer=2}' | filecheck %s

!hbm = !nki.tensor<128x8xf32, shared_hbm>
!part = !nki.tensor<128x1xf32, shared_hbm>
!column = !nki.tensor<128x1xf32, sbuf>

// CHECK-LABEL: @running(
// CHECK:      %collected = nki.alloc {{.*}}128x8xf32, sbuf
// CHECK:      nki.for sequential %j = 0 to 8
// CHECK-NOT:    nki.dma_copy
// CHECK:        nki.tensor_copy(dst = %{{.*}}, src = %sum)
// CHECK-NEXT: }
// CHECK-NEXT: nki.dma_copy(dst = %y, src = %collected)
func.func @running(%y: !hbm) {
  %sum = nki.alloc : !column
  nki.memset(dst = %sum, value = 1.0)
  nki.for sequential %j = 0 to 8 {
    nki.tensor_tensor(dst = %sum, data1 = %sum, data2 = %sum, op = add)
    %to = nki.ap %y[%j] [[8, 128], [1, 1]] : !part
    nki.dma_copy(dst = %to, src = %sum) {nki.id = 1}
  }
  func.return
}

// CHECK-LABEL: @made_afresh(
// CHECK: not collected: `t` outlives no iteration
func.func @made_afresh(%y: !hbm) {
  nki.for sequential %j = 0 to 8 {
    %t = nki.alloc : !column
    nki.memset(dst = %t, value = 1.0)
    %to = nki.ap %y[%j] [[8, 128], [1, 1]] : !part
    nki.dma_copy(dst = %to, src = %t) {nki.id = 2}
  }
  func.return
}
