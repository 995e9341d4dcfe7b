// RUN: nki-opt %s -p nki-pin-choices | filecheck %s

builtin.module attributes {nki.target = "trn2"} {
  // CHECK-LABEL: @in_pieces(
  // CHECK: nki.tensor_copy(dst = %t, src = %ap, engine = scalar)
  func.func @in_pieces() attributes {nki.classic} {
    %t = nki.alloc : !nki.tensor<128x512xf32, sbuf>
    nki.unrolled affine {
      nki.for affine %a = 0 to 2 {
        nki.for affine %aj = 0 to 4 {
          %ap = nki.alloc {nki.tile_group = 0 : i64} : !nki.tensor<128x512xf32, psum>
          nki.memset(dst = %ap, value = 1.0)
          nki.tensor_copy(dst = %t, src = %ap)
        }
      }
      nki.for affine %b = 0 to 2 {
        nki.for affine %bj = 0 to 4 {
          %bp = nki.alloc {nki.tile_group = 0 : i64} : !nki.tensor<128x512xf32, psum>
          nki.memset(dst = %bp, value = 1.0)
          nki.tensor_copy(dst = %t, src = %bp)
        }
      }
    }
    func.return
  }

  // CHECK-LABEL: @current(
  // CHECK-NOT: engine =
  func.func @current() {
    %t = nki.alloc : !nki.tensor<128x512xf32, sbuf>
    nki.unrolled affine {
      nki.for affine %a = 0 to 2 {
        nki.for affine %aj = 0 to 4 {
          %ap = nki.alloc {nki.tile_group = 0 : i64} : !nki.tensor<128x512xf32, psum>
          nki.memset(dst = %ap, value = 1.0)
          nki.tensor_copy(dst = %t, src = %ap)
        }
      }
      nki.for affine %b = 0 to 2 {
        nki.for affine %bj = 0 to 4 {
          %bp = nki.alloc {nki.tile_group = 0 : i64} : !nki.tensor<128x512xf32, psum>
          nki.memset(dst = %bp, value = 1.0)
          nki.tensor_copy(dst = %t, src = %bp)
        }
      }
    }
    func.return
  }
}
