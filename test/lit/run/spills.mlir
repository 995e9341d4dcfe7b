// RUN: nki-run %s -i ramp --reference | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp -p nki-allocate,nki-verify-allocation --reference --memory | filecheck %s --match-full-lines --check-prefixes=CHECK,PLACED
// RUN: nki-run %s -i ramp -p nki-lower | filecheck %s --match-full-lines

// Both memories are filled to the last byte in the middle of an accumulation, so the sum has to
// leave PSUM, and then SBUF with the inputs. With x = [[0, 1], [2, 3]], the result is 2 x^T x.

// CHECK:       result0: 2x2 float32
// CHECK-NEXT:    8 12
// CHECK-NEXT:    12 20
// PLACED-NEXT: sbuf: 180224 bytes in each partition
// PLACED-NEXT: psum: 8 banks
// PLACED-NEXT: spilled: 32 bytes

!array = !nki.tensor<2x2xf32, shared_hbm>
!tile = !nki.tensor<2x2xf32, sbuf>

builtin.module attributes {nki.target = "trn1"} {
  func.func @kernel(%x: !array) -> !array {
    %out = nki.alloc : !array
    %a = nki.alloc : !tile
    %sum = nki.alloc : !nki.tensor<2x2xf32, psum>
    nki.dma_copy(dst = %a, src = %x)
    nki.nc_matmul(dst = %sum, stationary = %a, moving = %a)

    %all_psum = nki.alloc : !nki.tensor<128x4096xf32, psum>
    %all_sbuf = nki.alloc : !nki.tensor<128x45056xf32, sbuf>
    nki.memset(dst = %all_psum, value = 99.0)
    nki.memset(dst = %all_sbuf, value = 99.0)

    nki.nc_matmul(dst = %sum, stationary = %a, moving = %a)
    %result = nki.alloc : !tile
    nki.tensor_copy(dst = %result, src = %sum)
    nki.dma_copy(dst = %out, src = %result)
    func.return %out : !array
  }
}
