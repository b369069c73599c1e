// RUN: jagged-opt %s --split-input-file --verify-diagnostics --jagged-vmap='func=f in-axes=none,0'

// expected-error @+1 {{cannot map @f, which has no body}}
func.func private @f(f32, f32)

// -----

// expected-error @+1 {{cannot map @f, which has branches}}
func.func @f(%x: f32, %y: f32) {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @+1 {{expected in-axes to have 'none' for argument 1, as '!jagged.partition' cannot be mapped}}
func.func private @f(%x: f32, %rows: !jagged.partition) {
  return
}

// -----

func.func @f(%x: tensor<?xf32>, %offsets: tensor<?xi64>) {
  // expected-error @+1 {{cannot have mapped offsets: all slices must have the same rows and sizes}}
  %rows = jagged.partition %x by %offsets : tensor<?xf32>, tensor<?xi64>
  return
}

// -----

func.func @f(%lengths: tensor<?xi64>, %extent: index) {
  // expected-error @+1 {{cannot have mapped extents}}
  %rows = jagged.partition %extent by lengths %lengths : index, tensor<?xi64>
  return
}

// -----

func.func @f(%x: f32, %lengths: tensor<?xi64>) {
  // expected-error @+1 {{cannot have mapped lengths}}
  %n = jagged.total lengths %lengths : tensor<?xi64>
  return
}

// -----

func.func private @f(%rows: !jagged.partition, %cap: index) {
  %x = arith.constant dense<1.0> : tensor<4xf32>
  // expected-error @+1 {{cannot have mapped caps}}
  %y = jagged.softmax %x over %rows cap %cap : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func private @f(%rows: !jagged.partition, %picks: tensor<?xi64>) {
  %x = arith.constant dense<1.0> : tensor<4xf32>
  // expected-error @+1 {{cannot have mapped row indices or totals}}
  %y, %picked = jagged.index_select %x over %rows at %picks
      : tensor<4xf32>, tensor<?xi64> -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>, %mask: tensor<?xi1>) {
  // expected-error @+1 {{cannot have mapped masks or totals}}
  %y = jagged.compact %x by %mask : tensor<?xf32>, tensor<?xi1> -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>, %n: index) {
  // expected-error @+1 {{cannot have mapped sizes}}
  %y = tensor.extract_slice %x[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>, %n: index) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{cannot have mapped sizes}}
  %y = tensor.pad %x low[0] high[%n] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<?xf32> to tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{cannot have mapped bounds, as it works on tensors}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    scf.yield %a : tensor<?xf32>
  }
  return
}

// -----

func.func @f(%buffer: memref<f32>, %condition: i1) {
  %zero = arith.constant 0.0 : f32
  scf.if %condition {
    // expected-error @+1 {{has side effects, so it cannot run under a mapped condition}}
    memref.store %zero, %buffer[] : memref<f32>
  }
  return
}

// -----

func.func @f(%buffer: memref<4xf32>, %x: f32) {
  // expected-error @+1 {{has no batching rule for 'memref<4xf32>'}}
  linalg.fill ins(%x : f32) outs(%buffer : memref<4xf32>)
  return
}

// -----

func.func private @external(f32) -> f32

func.func @f(%x: f32, %y: f32) -> (f32, f32) {
  %shared = call @external(%x) : (f32) -> f32
  // expected-error @+1 {{'func.call' op has no batching rule}}
  %mapped = call @external(%y) : (f32) -> f32
  return %shared, %mapped : f32, f32
}

// -----

func.func private @f(%rows: !jagged.partition, %first: i1) -> index {
  %offsets = jagged.offsets %rows : tensor<?xi64>
  %extent = jagged.extent %rows
  %other = jagged.partition %extent by %offsets : index, tensor<?xi64>
  // expected-error @+1 {{cannot have mapped conditions that choose a partition}}
  %chosen = arith.select %first, %rows, %other : !jagged.partition
  %count = jagged.num_rows %chosen
  return %count : index
}
