// RUN: nki-run %s --fill ramp --reference | filecheck %s --match-full-lines
// RUN: nki-run %s --fill ramp | filecheck %s --match-full-lines

// Without its addresses, the same program is placed rightly.
// RUN: sed 's/assigned \[[^]]*\]//' %s | nki-run - --fill ramp -p nki-lower | filecheck %s --match-full-lines --check-prefix=RIGHT

!array = !nki.tensor<2x4xf32, shared_hbm>
!tile = !nki.tensor<2x4xf32, sbuf>

func.func @kernel(%x: !array) -> (!array, !array) {
  %copy = nki.alloc : !array
  %never_written = nki.alloc : !array

  // The last two elements of each partition of %a are the first two of %b.
  // CHECK:      result0: 2x4 float32
  // CHECK-NEXT:   0 1 9 9
  // CHECK-NEXT:   4 5 9 9
  // RIGHT:      result0: 2x4 float32
  // RIGHT-NEXT:   0 1 2 3
  // RIGHT-NEXT:   4 5 6 7
  %a = nki.alloc assigned [0, 0] : !tile
  %b = nki.alloc assigned [0, 8] : !tile
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %b, value = 9)
  nki.dma_copy(dst = %copy, src = %a)

  // A fresh tile is undefined, whatever its bytes held before.
  // CHECK-NEXT: result1: 2x4 float32
  // CHECK-NEXT:   nan nan nan nan
  // CHECK-NEXT:   nan nan nan nan
  %c = nki.alloc assigned [0, 0] : !tile
  nki.dma_copy(dst = %never_written, src = %c)
  func.return %copy, %never_written : !array, !array
}
