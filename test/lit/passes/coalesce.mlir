// RUN: nki-opt %s -p 'nki-coalesce{transfer=1},nki-coalesce{transfer=2}' | filecheck %s

!hbm = !nki.tensor<128x128xf32, shared_hbm>
!part = !nki.tensor<128x64xf32, shared_hbm>
!tile = !nki.tensor<128x64xf32, sbuf>

// CHECK-LABEL: @interleaved(
// CHECK:     nki.dma_copy(dst = %[[BOTH:.*]], src = %x)
// CHECK-NOT: nki.dma_copy
// CHECK-DAG: nki.ap %[[BOTH]][0, 0] {{\[}}[128, 128], [2, 64]]
// CHECK-DAG: nki.ap %[[BOTH]][0, 1] {{\[}}[128, 128], [2, 64]]
// CHECK:     nki.tensor_tensor
func.func @interleaved(%x: !hbm) {
  %a = nki.alloc : !tile
  %b = nki.alloc : !tile
  %c = nki.alloc : !tile
  %odd = nki.ap %x[1] [[128, 128], [2, 64]] : !part
  %even = nki.ap %x[0] [[128, 128], [2, 64]] : !part
  nki.dma_copy(dst = %a, src = %odd) {nki.id = 1}
  nki.dma_copy(dst = %b, src = %even)
  nki.tensor_tensor(dst = %c, data1 = %a, data2 = %b, op = add)
  func.return
}

// CHECK-LABEL: @written_in_between(
// CHECK: not coalesced: {{.*}} may write `x`
func.func @written_in_between(%x: !hbm) {
  %a = nki.alloc : !tile
  %b = nki.alloc : !tile
  %c = nki.alloc : !tile
  %left = nki.ap %x[0] [[128, 128], [1, 64]] : !part
  %right = nki.ap %x[1] [[128, 128], [1, 64]] : !part
  nki.dma_copy(dst = %a, src = %left) {nki.id = 2}
  nki.dma_copy(dst = %right, src = %a)
  nki.dma_copy(dst = %b, src = %right)
  nki.reciprocal(dst = %c, data = %b)
  func.return
}
