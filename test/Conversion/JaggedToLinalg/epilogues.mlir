// DEFINE: %{check} = --jagged-decompose --jagged-fuse --convert-jagged-to-linalg | FileCheck %s
// RUN: jagged-opt %s --jagged-prepare-entries=entry=flat %{check}
// RUN: jagged-opt %s --jagged-prepare-entries=entry=experts %{check}
// RUN: jagged-opt %s --jagged-prepare-entries=entry=in_a_body %{check}

// The activation in `(h * tanh(h)) @ w`, with `h = x @ w`, ends the first product's kernel.

!X = tensor<?x64xbf16>
!W = tensor<64x64xbf16>
!E = tensor<?x64x64xbf16>

//     CHECK: jagged_rt.kernel ragged_m
//     CHECK:   iterator_types = ["parallel", "parallel", "reduction"]
//     CHECK:   iterator_types = ["parallel", "parallel"]
//     CHECK:     math.tanh
//     CHECK: jagged_rt.kernel ragged_m
// CHECK-NOT: {{math.tanh|jagged_rt.kernel}}
//     CHECK: return

func.func @flat(%x: !X, %w: !W) -> !X {
  %c0 = arith.constant 0 : index
  %z = arith.constant 0.0 : bf16
  %n = tensor.dim %x, %c0 : !X
  %e = tensor.splat %z[%n] : !X
  %h = linalg.matmul ins(%x, %w : !X, !W) outs(%e : !X) -> !X
  %t = math.tanh %h : !X
  %a = arith.mulf %h, %t : !X
  %y = linalg.matmul ins(%a, %w : !X, !W) outs(%e : !X) -> !X
  return %y : !X
}

func.func @experts(%x: !X, %w: !E, %o: tensor<?xi64>, %cap: index) -> !X {
  %r = jagged.partition %x by %o : !X, tensor<?xi64>
  %h = jagged.dense_bmm %x, %w over %r cap %cap : !X, !E -> !X
  %t = math.tanh %h : !X
  %a = arith.mulf %h, %t : !X
  %y = jagged.dense_bmm %a, %w over %r cap %cap : !X, !E -> !X
  return %y : !X
}

func.func @in_a_body(%x: !X, %w: !W, %o: tensor<?xi64>) -> !X {
  %c0 = arith.constant 0 : index
  %z = arith.constant 0.0 : bf16
  %r = jagged.partition %x by %o : !X, tensor<?xi64>
  %y = jagged.map_rows %b in %r (%xb = %x over %r : !X) -> (over %r : !X) {
    %n = tensor.dim %xb, %c0 : !X
    %e = tensor.splat %z[%n] : !X
    %h = linalg.matmul ins(%xb, %w : !X, !W) outs(%e : !X) -> !X
    %t = math.tanh %h : !X
    %a = arith.mulf %h, %t : !X
    %yb = linalg.matmul ins(%a, %w : !X, !W) outs(%e : !X) -> !X
    jagged.yield %yb : !X
  }
  return %y : !X
}
