// RUN: jagged-opt %s --split-input-file --jagged-jvp='func=f wrt=0' --cse | FileCheck %s

// CHECK-LABEL: func.func @f_jvp(
//  CHECK-SAME:   %{{[^:]+}}: f32, %[[DX:[^:]+]]: f32
//       CHECK:   %[[Y:.+]] = arith.divf
//   CHECK-NOT:   arith.divf
//       CHECK:   %[[REST:.+]] = arith.subf %{{.+}}, %[[Y]]
//       CHECK:   %[[SLOPE:.+]] = arith.mulf %[[Y]], %[[REST]]
//       CHECK:   %[[DY:.+]] = arith.mulf %[[DX]], %[[SLOPE]]
//       CHECK:   return %[[Y]], %[[DY]]
func.func @f(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %is_positive = arith.cmpf oge, %x, %zero : f32
  %negated = arith.negf %x : f32
  %falling = arith.select %is_positive, %negated, %x : f32
  %power = math.exp %falling : f32
  %top = arith.select %is_positive, %one, %power : f32
  %bottom = arith.addf %one, %power : f32
  %y = arith.divf %top, %bottom : f32
  return %y : f32
}

// -----

// With another constant it is a quotient like any other.
// CHECK-LABEL: func.func @f_jvp(
// CHECK-COUNT-3: arith.divf
func.func @f(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %is_positive = arith.cmpf oge, %x, %zero : f32
  %negated = arith.negf %x : f32
  %falling = arith.select %is_positive, %negated, %x : f32
  %power = math.exp %falling : f32
  %top = arith.select %is_positive, %one, %power : f32
  %bottom = arith.addf %two, %power : f32
  %y = arith.divf %top, %bottom : f32
  return %y : f32
}
