// RUN: jagged-opt %s --jagged-insert-checks --cse > %t
// RUN: FileCheck %s --implicit-check-not=jagged.require < %t
// A second run finds everything checked.
// RUN: jagged-opt %t --jagged-insert-checks --cse | diff %t -

// CHECK-LABEL: func.func @elementwise(
//       CHECK:   jagged.require {{.*}}"math.powf: expected axis 0 of operand 1 to be {} (axis 0 of operand 0), but got {}"
func.func @elementwise(%x: tensor<?x4xf32>, %y: tensor<?x4xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  %z = math.powf %x, %y : tensor<?x4xf32>
  return
}

// CHECK-LABEL: func.func @matmul(
//       CHECK:   jagged.require {{.*}}axis 0 of operand 1 to be {} (axis 1 of operand 0)
//       CHECK:   jagged.require {{.*}}axis 0 of operand 2 to be {} (axis 0 of operand 0)
//       CHECK:   jagged.require {{.*}}axis 1 of operand 2 to be {} (axis 1 of operand 1)
func.func @matmul(%a: tensor<?x?xf32>, %b: tensor<?x4xf32>, %c: tensor<?x?xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  %z = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x4xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return
}

// CHECK-LABEL: func.func @convolution(
//       CHECK:   jagged.require {{.*}}axis 0 of operand 0 has size {}, but is indexed from {} to {}
func.func @convolution(%x: tensor<?xf32>, %w: tensor<3xf32>, %y: tensor<?xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  %z = linalg.conv_1d ins(%x, %w : tensor<?xf32>, tensor<3xf32>) outs(%y : tensor<?xf32>) -> tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @cast(
//       CHECK:   jagged.require {{.*}}"tensor.cast: axis 0 of the result is {}, but its type says {}"
func.func @cast(%x: tensor<?x4xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.cast %x : tensor<?x4xf32> to tensor<3x?xf32>
  return
}

// CHECK-LABEL: func.func @extract_slice(
//       CHECK:   jagged.require {{.*}}the offset of axis 0 to be at least 0
//       CHECK:   jagged.require {{.*}}the size of axis 0 to be at least 0
//       CHECK:   jagged.require {{.*}}axis 0 has size {}, but the slice takes {} from offset {}
func.func @extract_slice(%x: tensor<?xf32>, %first: index, %n: index)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.extract_slice %x[%first] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @strided_slice(
//       CHECK:   jagged.require {{.*}}axis 0 has size {}, but the slice takes {} from offset {}
func.func @strided_slice(%x: tensor<?xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.extract_slice %x[1] [3] [2] : tensor<?xf32> to tensor<3xf32>
  return
}

// CHECK-LABEL: func.func @insert_slice(
//       CHECK:   jagged.require {{.*}}the size of axis 1 to be at least 0
//       CHECK:   jagged.require {{.*}}axis 1 has size {}, but the slice takes {} from offset {}
//       CHECK:   jagged.require {{.*}}axis 0 of the source to be {} (the slice's size)
func.func @insert_slice(%x: tensor<?xf32>, %y: tensor<2x?xf32>, %n: index)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.insert_slice %x into %y[1, 0] [1, %n] [1, 1] : tensor<?xf32> into tensor<2x?xf32>
  return
}

// CHECK-LABEL: func.func @pad(
//       CHECK:   jagged.require {{.*}}the low padding of axis 0 to be at least 0
//       CHECK:   jagged.require {{.*}}the high padding of axis 0 to be at least 0
//       CHECK:   jagged.require {{.*}}axis 0 of the result is {}, but its type says {}
func.func @pad(%x: tensor<?xf32>, %low: index, %high: index, %zero: f32)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.pad %x low[%low] high[%high] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<?xf32> to tensor<8xf32>
  return
}

// CHECK-LABEL: func.func @concat(
//       CHECK:   jagged.require {{.*}}axis 1 of operand 1 to be {} (axis 1 of operand 0)
func.func @concat(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.concat dim(0) %x, %y : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return
}

// CHECK-LABEL: func.func @expand_shape(
//       CHECK:   jagged.require {{.*}}the size of axis 0 to be at least 0
//       CHECK:   jagged.require {{.*}}axis 0 of the source to be {} (the product of its parts)
//       CHECK:   jagged.require {{.*}}the product of its parts overflows
func.func @expand_shape(%x: tensor<?xf32>, %n: index)
    attributes {jagged_rt.entry = () -> ()} {
  %z = tensor.expand_shape %x [[0, 1]] output_shape [%n, 4] : tensor<?xf32> into tensor<?x4xf32>
  return
}

// CHECK-LABEL: func.func @expand_to_sizes_of_tensors(
//       CHECK:   jagged.require {{.*}}(the product of its parts)
//       CHECK:   jagged.require {{.*}}the product of its parts overflows
//       CHECK:   tensor.collapse_shape
//   CHECK-NOT:   jagged.require
//       CHECK:   return
func.func @expand_to_sizes_of_tensors(%x: tensor<?xf32>, %a: tensor<?x0xf32>, %b: tensor<?x4xf32>)
    -> tensor<?x4xf32> attributes {jagged_rt.entry = () -> ()} {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?x0xf32>
  %y = tensor.expand_shape %x [[0, 1]] output_shape [%m, %m] : tensor<?xf32> into tensor<?x?xf32>
  %flat = tensor.collapse_shape %b [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %n = tensor.dim %b, %c0 : tensor<?x4xf32>
  %z = tensor.expand_shape %flat [[0, 1]] output_shape [%n, 4] : tensor<?xf32> into tensor<?x4xf32>
  return %z : tensor<?x4xf32>
}

// CHECK-LABEL: func.func @listed_sizes(
//       CHECK:   jagged.require {{.*}}"tensor.empty: expected the size of axis 1 to be at least 0, but got {}"(%arg0 :
//       CHECK:   jagged.require {{.*}}"tensor.splat: expected the size of axis 0
//       CHECK:   jagged.require {{.*}}"tensor.generate: expected the size of axis 0
func.func @listed_sizes(%l: index, %m: index, %n: index, %zero: f32)
    attributes {jagged_rt.entry = () -> ()} {
  %x = tensor.empty(%l) : tensor<2x?xf32>
  %y = tensor.splat %zero[%m] : tensor<?xf32>
  %z = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<?xf32>
  return
}

// A check in a branch stays there, and says nothing about the code after it.
// CHECK-LABEL: func.func @branch(
//       CHECK:   scf.if
//       CHECK:     jagged.require {{.*}}"arith.addf
//       CHECK:   jagged.require {{.*}}"arith.mulf
func.func @branch(%taken: i1, %x: tensor<?xf32>, %y: tensor<?xf32>)
    attributes {jagged_rt.entry = () -> ()} {
  scf.if %taken {
    %sum = arith.addf %x, %y : tensor<?xf32>
  }
  %product = arith.mulf %x, %y : tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @not_an_entry(
func.func @not_an_entry(%n: index, %o: tensor<?xi64>) {
  %p = jagged.partition %n by %o : index, tensor<?xi64>
  return
}
