// RUN: nki-run %s -i ramp -i 3 --fill zeros --reference | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp -i 3 --fill zeros | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp -i 3 --fill zeros -p nki-lower --reference | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp -i 3 --fill zeros -p nki-lower | filecheck %s --match-full-lines

// xDSL's own passes change no meaning.
// RUN: nki-run %s -i ramp -i 3 --fill zeros -p canonicalize,cse,dce,nki-lower | filecheck %s --match-full-lines

// RUN: not nki-run %s -i ramp -i 5 2>&1 | filecheck %s --check-prefix=FAULT

// x = [[0, 1], [2, 3], [4, 5], [6, 7]] and count = 3.

!array = !nki.tensor<4x2xf32, shared_hbm>
!row = !nki.tensor<1x2xf32, shared_hbm>
!tile = !nki.tensor<1x2xf32, sbuf>
!cell = !nki.tensor<1xi32, shared_hbm>

func.func @kernel(
    %x: !array, %count: !cell,
    %reversed: !array, %signed: !array, %prefix: !row, %factorial: !cell) {
  // Tiles that outlive their iteration.
  // CHECK:      reversed: 4x2 float32
  // CHECK-NEXT:   6 7
  // CHECK-NEXT:   4 5
  // CHECK-NEXT:   2 3
  // CHECK-NEXT:   0 1
  %rows = nki.family : !nki.family<4 x !tile>
  nki.for affine %i = 0 to 4 {
    %from = nki.ap %x[%i * 2] [[2, 1], [1, 2]] : !row
    %tile = nki.member %rows[%i]
    nki.dma_copy(dst = %tile, src = %from)
  }
  nki.for affine %i = 0 to 4 {
    %to = nki.ap %reversed[%i * 2] [[2, 1], [1, 2]] : !row
    %tile = nki.member %rows[3 - %i]
    nki.dma_copy(dst = %to, src = %tile)
  }

  // A ring, and a branch on the index.
  // CHECK-NEXT: signed: 4x2 float32
  // CHECK-NEXT:   100 101
  // CHECK-NEXT:   -2 -3
  // CHECK-NEXT:   104 105
  // CHECK-NEXT:   -6 -7
  nki.for affine %i = 0 to 4 {
    %from = nki.ap %x[%i * 2] [[2, 1], [1, 2]] : !row
    %to = nki.ap %signed[%i * 2] [[2, 1], [1, 2]] : !row
    %tile = nki.alloc ring 2 by %i : !tile
    nki.dma_copy(dst = %tile, src = %from)
    nki.if (%i mod 2 eq 0) {
      nki.tensor_scalar(dst = %tile, data = %tile, op0 = add, operand0 = 100)
    } else {
      nki.tensor_scalar(dst = %tile, data = %tile, op0 = multiply, operand0 = -1)
    }
    nki.dma_copy(dst = %to, src = %tile)
  }

  // The sum of the first `count` rows.
  // CHECK-NEXT: prefix: 1x2 float32
  // CHECK-NEXT:   6 9
  %n = nki.scalar_load(src = %count)
  // FAULT: control.mlir:[[# @LINE + 1]]: error: {{.*}}from 0 to 4, found 5 [out-of-bounds]
  %end = nki.index %n within [0, 4]
  %sum = nki.alloc : !tile
  nki.memset(dst = %sum, value = 0)
  nki.for dynamic %i = 0 to %end {
    %from = nki.ap %x[%i * 2] [[2, 1], [1, 2]] : !row
    %tile = nki.alloc : !tile
    nki.dma_copy(dst = %tile, src = %from)
    nki.tensor_tensor(dst = %sum, data1 = %sum, data2 = %tile, op = add)
  }
  nki.dma_copy(dst = %prefix, src = %sum)

  // CHECK-NEXT: factorial: 1 int32
  // CHECK-NEXT:   6
  %one = arith.constant 1 : i32
  %left = nki.alloc : !nki.tensor<1xi32, register>
  nki.scalar_store(dst = %left, value = %n)
  nki.scalar_store(dst = %factorial, value = %one)
  nki.while {
    %factor = nki.scalar_load(src = %left)
    %so_far = nki.scalar_load(src = %factorial)
    %product = arith.muli %so_far, %factor : i32
    %fewer = arith.subi %factor, %one : i32
    nki.scalar_store(dst = %factorial, value = %product)
    nki.scalar_store(dst = %left, value = %fewer)
    %stored = nki.scalar_load(src = %left)
    %more = arith.cmpi sge, %stored, %one : i32
    nki.continue if %more
  }
  func.return
}
