// RUN: nki-opt %s --split-input-file -p nki-lower-predicates | filecheck %s

// Each of the six comparisons becomes a scalar compare.

// CHECK-LABEL: func.func @six
// CHECK:       nki.for affine %i = 0 to 8
// CHECK:       %[[THREE:.*]] = arith.constant 3 : index
// CHECK-NEXT:  %[[BIT:.*]] = arith.cmpi eq, %i, %[[THREE]] : index
// CHECK-NEXT:  nki.if %[[BIT]] {
// CHECK:       arith.cmpi ne, %i
// CHECK:       arith.cmpi slt, %i
// CHECK:       arith.cmpi sle, %i
// CHECK:       arith.cmpi sgt, %i
// CHECK:       arith.cmpi sge, %i
// CHECK-NOT:   nki.if (
func.func @six() {
  %t = nki.alloc : !nki.tensor<4x4xf32, sbuf>
  nki.for affine %i = 0 to 8 {
    nki.if (%i eq 3) { nki.memset(dst = %t, value = 0.0) }
    nki.if (%i ne 3) { nki.memset(dst = %t, value = 1.0) }
    nki.if (%i lt 3) { nki.memset(dst = %t, value = 2.0) }
    nki.if (%i le 3) { nki.memset(dst = %t, value = 3.0) }
    nki.if (%i gt 3) { nki.memset(dst = %t, value = 4.0) }
    nki.if (%i ge 3) { nki.memset(dst = %t, value = 5.0) }
  }
  func.return
}

// -----

// A list is a conjunction. Its third predicate always holds, and is dropped.

// CHECK-LABEL: func.func @conjunction
// CHECK:       %[[GAP:.*]] = affine.apply {{.*}}(%i, %j)
// CHECK:       %[[FIRST:.*]] = arith.cmpi sge, %[[GAP]]
// CHECK:       %[[PARITY:.*]] = affine.apply {{.*}}mod 2{{.*}}(%j)
// CHECK:       %[[SECOND:.*]] = arith.cmpi eq, %[[PARITY]]
// CHECK-NEXT:  %[[BOTH:.*]] = arith.andi %[[FIRST]], %[[SECOND]] : i1
// CHECK-NEXT:  nki.if %[[BOTH]] {
// CHECK-NEXT:    value = 1.0
// CHECK-NEXT:  } else {
// CHECK-NEXT:    value = 2.0
func.func @conjunction() {
  %t = nki.alloc : !nki.tensor<4x4xf32, sbuf>
  nki.for affine %i = 0 to 8 {
    nki.for affine %j = 0 to 8 {
      nki.if (%i - %j ge 0, %j mod 2 eq 0, %i + %j lt 15) {
        nki.memset(dst = %t, value = 1.0)
      } else {
        nki.memset(dst = %t, value = 2.0)
      }
    }
  }
  func.return
}

// -----

// Triangular bounds and enclosing branches decide predicates too.

// CHECK-LABEL: func.func @decided
// CHECK:       nki.for affine %j = 0 to %i + 1 {
// CHECK-NEXT:    value = 1.0
// CHECK-NEXT:    value = 3.0
// CHECK-NEXT:    arith.constant 4
// CHECK-NEXT:    arith.cmpi sgt, %j
// CHECK-NEXT:    nki.if %{{.*}} {
// CHECK-NEXT:      value = 4.0
// CHECK-NEXT:    }
// CHECK-NEXT:  }
func.func @decided() {
  %t = nki.alloc : !nki.tensor<4x4xf32, sbuf>
  nki.for affine %i = 0 to 8 {
    nki.for affine %j = 0 to %i + 1 {
      nki.if (%j - %i le 0) { nki.memset(dst = %t, value = 1.0) }
      nki.if (%j - %i gt 0) {
        nki.memset(dst = %t, value = 2.0)
      } else {
        nki.memset(dst = %t, value = 3.0)
      }
      nki.if (%j gt 4) {
        nki.if (%i ge 5) { nki.memset(dst = %t, value = 4.0) }
      }
    }
  }
  func.return
}
