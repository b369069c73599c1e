// What ops.mlir leaves out of version 1: a kind of sum, and ops without their optional parts.

func.func private @defaults(%x: tensor<?x8xf32>, %p: !jagged.partition, %i: tensor<?xi64>, %mask: tensor<?xi1>) {
  %0 = jagged.cumsum inclusive %x : tensor<?x8xf32> -> tensor<?x8xf32>
  %1 = jagged.gather %x[%i] : tensor<?x8xf32>, tensor<?xi64> -> tensor<?x8xf32>
  %2 = jagged.scatter_add %1 into %x[%i] : tensor<?x8xf32>, tensor<?x8xf32>, tensor<?xi64> -> tensor<?x8xf32>
  %3:2 = jagged.sort %i : tensor<?xi64> -> tensor<?xi64>, tensor<?xi64>
  %4 = jagged.softmax %x over %p : tensor<?x8xf32> -> tensor<?x8xf32>
  %5 = jagged.jagged_bmm %x, %x over %p : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x8x8xf32>
  %6:2 = jagged.index_select %x over %p at %i : tensor<?x8xf32>, tensor<?xi64> -> tensor<?x8xf32>
  %7 = jagged.compact %x by %mask : tensor<?x8xf32>, tensor<?xi1> -> tensor<?x8xf32>
  %8 = jagged.logcumsumexp %x : tensor<?x8xf32> -> tensor<?x8xf32>
  %9 = jagged.decayed_cumsum reverse %x at %8 axis 1 : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x8xf32>
  %10 = jagged.argmax %x axis 1 : tensor<?x8xf32> -> tensor<?xi64>
  return
}
