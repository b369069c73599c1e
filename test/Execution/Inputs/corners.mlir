// Programs for test_corners.py.

#same = affine_map<(i) -> (i)>
#none = affine_map<(i) -> ()>
#all = affine_map<(i, j) -> (i, j)>
#first = affine_map<(i, j) -> (i)>
!T = f16
!list = tensor<?x!T>
!matrix = tensor<?x?xf32>
!vector = tensor<?xf32>

// Three sums of `x`, none of which is a plain addition of a term.
func.func @unusual_sums(%x: !list) -> (tensor<!T>, tensor<!T>, tensor<!T>) {
  %zero = arith.constant 0.0 : !T
  %start = tensor.splat %zero : tensor<!T>
  %y:3 = linalg.generic {indexing_maps = [#same, #none, #none, #none],
                         iterator_types = ["reduction"]}
      ins(%x : !list) outs(%start, %start, %start : tensor<!T>, tensor<!T>, tensor<!T>) {
  ^bb0(%v: !T, %a: !T, %b: !T, %c: !T):
    %fused = math.fma %v, %v, %a : !T
    %positive = arith.cmpf ogt, %v, %zero : !T
    %masked = scf.if %positive -> !T {
      %sum = arith.addf %b, %v : !T
      scf.yield %sum : !T
    } else {
      scf.yield %b : !T
    }
    %bits = arith.bitcast %v : !T to i16
    %again = arith.bitcast %bits : i16 to !T
    %term = arith.extf %again : !T to f32
    %wide = arith.extf %c : !T to f32
    %total = arith.addf %wide, %term : f32
    %narrow = arith.truncf %total : f32 to !T
    linalg.yield %fused, %masked, %narrow : !T, !T, !T
  } -> (tensor<!T>, tensor<!T>, tensor<!T>)
  return %y#0, %y#1, %y#2 : tensor<!T>, tensor<!T>, tensor<!T>
}

// The column sums, followed by `n` zeros.
func.func @slice_of_padded_sums(%x: !matrix, %n: index) -> !vector {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %width = tensor.dim %x, %c1 : !matrix
  %start = tensor.splat %zero[%width] : !vector
  %sums = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%start : !vector) dimensions = [0]
  %padded = tensor.pad %sums low[%n] high[%n] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : !vector to !vector
  %size = arith.addi %width, %n : index
  %y = tensor.extract_slice %padded[%n] [%size] [1] : !vector to !vector
  return %y : !vector
}

func.func @indices_and_masks(%x: tensor<?x8xi64>, %offsets: tensor<?xi64>)
    -> (tensor<?x8xindex>, tensor<?x8xi1>, tensor<?x8xindex>) {
  %rows = jagged.partition %x by %offsets : tensor<?x8xi64>, tensor<?xi64>
  %y:3 = jagged.map_rows %b in %rows (%xb = %x over %rows : tensor<?x8xi64>)
      -> (per_row : tensor<?x8xindex>, per_row : tensor<?x8xi1>, over %rows : tensor<?x8xindex>) {
    %i = arith.index_cast %xb : tensor<?x8xi64> to tensor<?x8xindex>
    %low = arith.constant dense<-9> : tensor<8xindex>
    %highest = linalg.reduce { arith.maxsi } ins(%i : tensor<?x8xindex>)
        outs(%low : tensor<8xindex>) dimensions = [0]
    %odd = arith.trunci %xb : tensor<?x8xi64> to tensor<?x8xi1>
    %false = arith.constant dense<false> : tensor<8xi1>
    %parity = linalg.reduce { arith.xori } ins(%odd : tensor<?x8xi1>)
        outs(%false : tensor<8xi1>) dimensions = [0]
    %powers = math.ipowi %i, %i : tensor<?x8xindex>
    jagged.yield %highest, %parity, %powers : tensor<8xindex>, tensor<8xi1>, tensor<?x8xindex>
  }
  return %y#0, %y#1, %y#2 : tensor<?x8xindex>, tensor<?x8xi1>, tensor<?x8xindex>
}

// One loop gives a sum for each token, and one that also depends on the column.
func.func @loop_with_two_results(%s: !vector, %x: !matrix, %n: index) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = linalg.generic {indexing_maps = [#first, #all], iterator_types = ["parallel", "parallel"]}
      ins(%s : !vector) outs(%x : !matrix) {
  ^bb0(%step: f32, %v: f32):
    %sums:2 = scf.for %k = %c0 to %n step %c1 iter_args(%a = %step, %b = %v) -> (f32, f32) {
      %nextA = arith.addf %a, %step : f32
      %nextB = arith.addf %b, %step : f32
      scf.yield %nextA, %nextB : f32, f32
    }
    %product = arith.mulf %sums#0, %sums#1 : f32
    linalg.yield %product : f32
  } -> !matrix
  return %y : !matrix
}

// The loop over a group's columns reads that group's total.
func.func @squared_group_sums(%x: tensor<?x4x3xf32>) -> tensor<4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<?x4x3xf32>)
      outs(%zeros : tensor<4xf32>) dimensions = [0, 2]
  %spread = linalg.broadcast ins(%sums : tensor<4xf32>) outs(%x : tensor<?x4x3xf32>)
      dimensions = [0, 2]
  %terms = arith.mulf %x, %spread : tensor<?x4x3xf32>
  %y = linalg.reduce { arith.addf } ins(%terms : tensor<?x4x3xf32>)
      outs(%zeros : tensor<4xf32>) dimensions = [0, 2]
  return %y : tensor<4xf32>
}

func.func @no_columns(%x: tensor<?x0xf32>, %offsets: tensor<?xi64>, %cap: index, %z: tensor<0xf32>)
    -> (tensor<?x?x0xf32>, tensor<?x0xf32>, tensor<3xf32>) {
  %zero = arith.constant 0.0 : f32
  %rows = jagged.partition %x by %offsets : tensor<?x0xf32>, tensor<?xi64>
  %padded = jagged.to_padded %x over %rows cap %cap : tensor<?x0xf32> -> tensor<?x?x0xf32>
  %best, %where = jagged.top_k %cap of %x : tensor<?x0xf32> -> tensor<?x0xf32>, tensor<?x0xi64>
  %joined = tensor.concat dim(0) %z, %z : (tensor<0xf32>, tensor<0xf32>) -> tensor<0xf32>
  %zeros = tensor.pad %joined low[3] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<0xf32> to tensor<3xf32>
  return %padded, %best, %zeros : tensor<?x?x0xf32>, tensor<?x0xf32>, tensor<3xf32>
}

!cube = tensor<?x?x?xf32>
func.func @no_elements(%x: !matrix, %offsets: tensor<?xi64>, %cap: index)
    -> (!cube, !matrix, !matrix, !cube, !matrix) {
  %rows = jagged.partition %x by %offsets : !matrix, tensor<?xi64>
  %padded = jagged.to_padded %x over %rows cap %cap : !matrix -> !cube
  %weights = jagged.softmax %x over %rows : !matrix -> !matrix
  %sums = jagged.reduce sum %x over %rows : !matrix -> !matrix
  %products = jagged.jagged_bmm %x, %x over %rows : !matrix, !matrix -> !cube
  %running = jagged.cumsum inclusive %x axis 1 : !matrix -> !matrix
  return %padded, %weights, %sums, %products, %running : !cube, !matrix, !matrix, !cube, !matrix
}

func.func @split_axis(%x: !vector, %m: index, %n: index) -> !vector {
  %c1 = arith.constant 1 : index
  %parts = tensor.expand_shape %x [[0, 1]] output_shape [%m, %n] : !vector into !matrix
  %y = tensor.extract_slice %parts[0, 0] [1, %n] [1, 1] : !matrix to !vector
  return %y : !vector
}

func.func @split_like(%x: !vector, %like: tensor<?x0xf32>) -> !vector {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %like, %c0 : tensor<?x0xf32>
  %parts = tensor.expand_shape %x [[0, 1]] output_shape [%n, %n] : !vector into !matrix
  %y = tensor.extract_slice %parts[0, 0] [1, 4] [1, 1] : !matrix to tensor<4xf32>
  %z = tensor.cast %y : tensor<4xf32> to !vector
  return %z : !vector
}

// The same sums along an axis of a matrix, and along rows.
func.func @decay(%x: !matrix, %times: !matrix, %offsets: tensor<?xi64>) -> (!matrix, !vector) {
  %dense = jagged.decayed_cumsum %x at %times axis 1 : !matrix, !matrix -> !matrix
  %v = tensor.collapse_shape %x [[0, 1]] : !matrix into !vector
  %t = tensor.collapse_shape %times [[0, 1]] : !matrix into !vector
  %rows = jagged.partition %v by %offsets : !vector, tensor<?xi64>
  %y = jagged.map_rows %b in %rows (%vb = %v over %rows : !vector, %tb = %t over %rows : !vector)
      -> (over %rows : !vector) {
    %sums = jagged.decayed_cumsum %vb at %tb : !vector, !vector -> !vector
    jagged.yield %sums : !vector
  }
  return %dense, %y : !matrix, !vector
}

func.func @repeated_decay(%x: !vector, %t: !vector, %offsets: tensor<?xi64>, %n: index) -> !vector {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = jagged.partition %x by %offsets : !vector, tensor<?xi64>
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> !vector {
    %next = jagged.map_rows %b in %rows (%vb = %v over %rows : !vector, %tb = %t over %rows : !vector)
        -> (over %rows : !vector) {
      %sums = jagged.decayed_cumsum %vb at %tb : !vector, !vector -> !vector
      jagged.yield %sums : !vector
    }
    scf.yield %next : !vector
  }
  return %y : !vector
}

// The last of `%x` or, if that is empty, the row sums. The payload never reads them.
func.func @last_or_sums(%x: tensor<?x?xf32>, %v: tensor<?xf32>, %offsets: tensor<?xi64>) -> tensor<?xf32> {
  %rows = jagged.partition %v by %offsets : tensor<?xf32>, tensor<?xi64>
  %sums = jagged.reduce sum %v over %rows : tensor<?xf32> -> tensor<?xf32>
  %y = linalg.reduce ins(%x : tensor<?x?xf32>) outs(%sums : tensor<?xf32>) dimensions = [1]
    (%element: f32, %unread: f32) { linalg.yield %element : f32 }
  return %y : tensor<?xf32>
}

func.func @to_floats(%x: tensor<?xi64>) -> (tensor<?xf32>, tensor<?xf32>) {
  %signed = arith.sitofp %x : tensor<?xi64> to tensor<?xf32>
  %unsigned = arith.uitofp %x : tensor<?xi64> to tensor<?xf32>
  return %signed, %unsigned : tensor<?xf32>, tensor<?xf32>
}
