// RUN: jagged-opt %s --convert-jagged-to-linalg --split-input-file --verify-diagnostics

func.func @named_op(%x: tensor<?xf32>, %offsets: tensor<?xi64>) -> tensor<?xf32> {
  %rows = jagged.partition %x by %offsets : tensor<?xf32>, tensor<?xi64>
  // expected-error @+1 {{cannot be compiled; run --jagged-decompose first}}
  %y = jagged.softmax %x over %rows : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error @+1 {{'!jagged.partition' is not a supported argument or result}}
func.func @public_partition(%rows: !jagged.partition) -> index {
  %count = jagged.num_rows %rows
  return %count : index
}

// -----

func.func @unknown_op(%x: tensor<?xf32>, %shape: tensor<2xindex>) -> tensor<?x?xf32> {
  // expected-error @+1 {{'tensor.reshape' op cannot be compiled}}
  %y = tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

func.func @recursion(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{'func.call' op cannot be compiled}}
  %y = call @recursion(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @reserved_mark(%x: tensor<?xf32>, %i: index) -> f32 {
  // expected-error @+1 {{the attribute 'jagged.in_bounds' is reserved}}
  %y = tensor.extract %x[%i] {jagged.in_bounds} : tensor<?xf32>
  return %y : f32
}

// -----

// A mark on a function without a body means nothing.
func.func private @marked(tensor<?xf32>) attributes {jagged_rt.entry = (tensor<?xf32>) -> ()}

// -----

// expected-error @+1 {{cannot be compiled: expected a single block}}
func.func @two_blocks(%x: f32) -> f32 attributes {jagged_rt.entry = (f32) -> f32} {
  return %x : f32
^unreached:
  return %x : f32
}

// -----

func.func @chosen_partition(%first: i1, %n: index, %a: tensor<?xi64>, %b: tensor<?xi64>) -> index {
  %p = jagged.partition %n by %a : index, tensor<?xi64>
  %q = jagged.partition %n by %b : index, tensor<?xi64>
  // expected-error @+1 {{cannot be compiled: it gives a partition}}
  %rows = arith.select %first, %p, %q : !jagged.partition
  %count = jagged.num_rows %rows
  return %count : index
}
