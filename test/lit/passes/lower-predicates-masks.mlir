// RUN: nki-opt %s --split-input-file -p nki-lower-predicates | filecheck %s

// One comparison is an index tile and a compare.

// CHECK-LABEL: func.func @one
// CHECK:       %mask = nki.alloc : !nki.tensor<4x6xi32, sbuf>
// CHECK-NEXT:  nki.iota(dst = %mask, pattern = {{\[}}[-1, 6]], offset = %i * 2 - 1, channel_multiplier = 1)
// CHECK-NEXT:  nki.tensor_scalar(dst = %mask, data = %mask, op0 = greater_equal, operand0 = 0)
// CHECK-NEXT:  nki.masked_copy(dst = %t, src = %x, mask = %mask)
func.func @one(%x: !nki.tensor<4x6xf32, shared_hbm>) {
  %t = nki.alloc : !nki.tensor<4x6xf32, sbuf>
  nki.for affine %i = 0 to 2 {
    nki.masked_copy(dst = %t, src = %x, where = [[1, -1] + %i * 2 ge 1])
  }
  func.return
}

// -----

// A list is a conjunction in one int32 mask.

// CHECK-LABEL: func.func @six
// CHECK:       op0 = equal
// CHECK:       nki.tensor_scalar(dst = %[[NEXT:[^,]*]], {{.*}}op0 = not_equal
// CHECK-NEXT:  nki.tensor_tensor(dst = %mask, data1 = %mask, data2 = %[[NEXT]], op = logical_and)
// CHECK:       op0 = less,
// CHECK:       op0 = less_equal
// CHECK:       op0 = greater,
// CHECK:       op0 = greater_equal
// CHECK-NEXT:  op = logical_and
// CHECK-NEXT:  nki.masked_copy(dst = %x, src = %t, mask = %mask)
func.func @six(%x: !nki.tensor<4x6xf32, shared_hbm>) {
  %t = nki.alloc : !nki.tensor<4x6xf32, sbuf>
  nki.masked_copy(dst = %x, src = %t, where = [
    [1, -1] + 0 eq 0, [0, 1] + 0 ne 2, [1, 0] + 0 lt 3,
    [1, 1] + 0 le 6, [1, 1] + 0 gt 0, [0, 1] + 0 ge 1
  ])
  func.return
}

// -----

// A mask takes no room along an axis on which nothing varies.

// CHECK-LABEL: func.func @rows
// CHECK:       %mask = nki.alloc : !nki.tensor<4x1xi32, sbuf>
// CHECK:       %[[WIDE:.*]] = nki.ap %mask[0, 0] {{\[}}[1, 4], [0, 6]]
// CHECK-NEXT:  nki.masked_copy(dst = %t, src = %x, mask = %[[WIDE]])
func.func @rows(%x: !nki.tensor<4x6xf32, shared_hbm>) {
  %t = nki.alloc : !nki.tensor<4x6xf32, sbuf>
  nki.masked_copy(dst = %t, src = %x, where = [[1, 0] + 0 lt 3])
  func.return
}

// -----

// A mask that keeps everything leaves a plain copy, and one that keeps nothing leaves no copy.

// CHECK-LABEL: func.func @decided
// CHECK:       nki.for affine %i = 0 to 4 {
// CHECK-NEXT:    nki.dma_copy(dst = %t, src = %x)
// CHECK-NEXT:    nki.tensor_copy(dst = %u, src = %t, engine = vector)
// CHECK-NEXT:  }
func.func @decided(%x: !nki.tensor<4x6xf32, shared_hbm>) {
  %t = nki.alloc : !nki.tensor<4x6xf32, sbuf>
  %u = nki.alloc : !nki.tensor<4x6xf32, sbuf>
  nki.for affine %i = 0 to 4 {
    nki.masked_copy(dst = %t, src = %x, where = [[1, 0] + %i * 4 lt 16])
    nki.masked_copy(dst = %u, src = %t, where = [[0, 1] + %i ge 0], engine = vector)
    nki.masked_copy(dst = %x, src = %u, where = [[1, 0] + 0 lt 3, [0, 1] + %i gt 8])
  }
  func.return
}

// -----

// `iota` has 32 bits, so a wider comparison stays as it is.

// CHECK-LABEL: func.func @wide
// CHECK-NOT:   nki.iota
// CHECK:       where =
func.func @wide(%x: !nki.tensor<4x6xf32, shared_hbm>) {
  %t = nki.alloc : !nki.tensor<4x6xf32, sbuf>
  nki.masked_copy(dst = %t, src = %x, where = [[4294967296, 0] + 0 lt 5])
  func.return
}
