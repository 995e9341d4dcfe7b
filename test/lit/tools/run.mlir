// RUN: nki-run - -i 'x=[1.5,-2,1e-7,3e20]' -p nki-lower --memory < %s | filecheck %s --match-full-lines
// RUN: not nki-run %s -i y=ramp 2>&1 | filecheck %s --check-prefix=NAME

// CHECK:      result0: 20x40 int32
// CHECK-NEXT:   0 1 2 ... 37 38 39
// CHECK-NEXT:   100 101 102 ... 137 138 139
// CHECK-NEXT:   200 201 202 ... 237 238 239
// CHECK-NEXT:   ...
// CHECK-NEXT:   1700 1701 1702 ... 1737 1738 1739
// CHECK-NEXT:   1800 1801 1802 ... 1837 1838 1839
// CHECK-NEXT:   1900 1901 1902 ... 1937 1938 1939
// CHECK-NEXT: result1: 2x2 float32
// CHECK-NEXT:   1.5 -2
// CHECK-NEXT:   1e-07 3e+20
// CHECK-NEXT: sbuf: 160 bytes in each partition
// CHECK-NEXT: psum: 0 banks
// CHECK-NEXT: spilled: 0 bytes

// NAME: nki-run: error: there is no argument `y`: the kernel takes ['x']

!small = !nki.tensor<2x2xf32, shared_hbm>
!large = !nki.tensor<20x40xi32, shared_hbm>

func.func @kernel(%x: !small) -> (!large, !small) {
  %tile = nki.alloc : !nki.tensor<20x40xi32, sbuf>
  %out = nki.alloc : !large
  nki.iota(dst = %tile, pattern = [[1, 40]], channel_multiplier = 100)
  nki.dma_copy(dst = %out, src = %tile)
  func.return %out, %x : !large, !small
}
