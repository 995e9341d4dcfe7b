// RUN: nki-opt - -p cse,dce --print-between-passes --time-passes -o %t < %s | filecheck %s --check-prefix=BETWEEN
// RUN: filecheck %s < %t
// RUN: not nki-opt %s -p nki-lowr 2>&1 | filecheck %s --check-prefix=MISSPELT

// BETWEEN:      Pass cse took {{.*}} seconds
// BETWEEN-NEXT: IR after cse:
// BETWEEN:      Pass dce took {{.*}} seconds
// BETWEEN-NOT:  IR after

// MISSPELT:      nki-opt: error: {{.*}}nki-lowr
// MISSPELT-NEXT: nki-lower,

!tile = !nki.tensor<1x1xi32, sbuf>

// CHECK: func.func @kernel
func.func @kernel(%x: !nki.tensor<2xi32, shared_hbm>) {
  // Equal allocations stay apart, and an unused one goes.
  // CHECK-NEXT: %a = nki.alloc
  // CHECK-NEXT: %b = nki.alloc
  %a = nki.alloc : !tile
  %b = nki.alloc : !tile
  %unused = nki.alloc : !tile

  // Equal views become one, and another offset stays another view.
  // CHECK-NEXT: %first = nki.ap %x[0]
  // CHECK-NEXT: %second = nki.ap %x[1]
  // CHECK-NEXT: nki.dma_copy(dst = %a, src = %first)
  // CHECK-NEXT: nki.dma_copy(dst = %b, src = %first)
  %first = nki.ap %x[0] [[1, 1]] : !nki.tensor<1xi32, shared_hbm>
  %again = nki.ap %x[0] [[1, 1]] : !nki.tensor<1xi32, shared_hbm>
  %second = nki.ap %x[1] [[1, 1]] : !nki.tensor<1xi32, shared_hbm>
  nki.dma_copy(dst = %a, src = %first)
  nki.dma_copy(dst = %b, src = %again)

  // A write in a region between two loads keeps both.
  // CHECK-NEXT: %old = nki.scalar_load(src = %a)
  // CHECK:      %new = nki.scalar_load(src = %a)
  %old = nki.scalar_load(src = %a)
  nki.for affine %i = 0 to 2 {
    nki.tensor_tensor(dst = %a, data1 = %a, data2 = %b, op = add)
  }
  %new = nki.scalar_load(src = %a)
  nki.scalar_store(dst = %first, value = %old)
  nki.scalar_store(dst = %second, value = %new)

  // An index checks its range, so it stays although nothing uses it.
  // CHECK: nki.index %new within [0, 9]
  %checked = nki.index %new within [0, 9]
  func.return
}
