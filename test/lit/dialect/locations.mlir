// RUN: nki-opt %s --print-debuginfo --print-op-generic | nki-opt --print-debuginfo | nki-opt -p nki-lower --print-debuginfo | filecheck %s

#helper = loc("helpers.py":7:0)

func.func @kernel(%count: !nki.tensor<1xi32, shared_hbm>) {
  // An op without a location takes its position in the file.
  // CHECK: nki.alloc {{.*}} loc("{{.*}}locations.mlir":[[# @LINE + 1]]:3)
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: nki.family {{.*}} {name = "\C3\A9"} {{.*}} loc("\C3\A9.py":1:0)
  %f = nki.family {name = "é"} : !nki.family<2 x !nki.tensor<4x8xf32, sbuf>> loc("é.py":1:0)
  // CHECK: nki.member {{.*}} loc("kernel.py":2:0)
  %m = nki.member %f[0] loc("kernel.py":2:0)
  // CHECK: nki.ap {{.*}} loc("view"("kernel.py":3:0))
  %v = nki.ap %m[0, 0] [[8, 4], [1, 8]] : !nki.tensor<4x8xf32, sbuf> loc("view"("kernel.py":3:0))
  // CHECK: nki.scalar_load({{.*}}) loc("kernel.py":4:0)
  %n = nki.scalar_load(src = %count) loc("kernel.py":4:0)
  // CHECK: nki.index {{.*}} loc("kernel.py":5:0)
  %end = nki.index %n within [0, 8] loc("kernel.py":5:0)
  nki.for dynamic %i = 0 to %end {
    nki.if (%i lt 2) {
      // CHECK: nki.memset({{.*}}) loc(callsite("helpers.py":7:0 at "kernel.py":8:0))
      nki.memset(dst = %v, value = 1) loc(callsite(#helper at "kernel.py":8:0))
    } else {
      nki.memset(dst = %a, value = 2)
    // CHECK: } loc("kernel.py":7:0)
    } loc("kernel.py":7:0)
  // CHECK: } loc("kernel.py":6:0)
  } loc("kernel.py":6:0)
  nki.while {
    %again = arith.constant false
    // CHECK: nki.continue if %again loc("kernel.py":10:0)
    nki.continue if %again loc("kernel.py":10:0)
  // CHECK: } loc("kernel.py":9:0)
  } loc("kernel.py":9:0)
  func.return
}
