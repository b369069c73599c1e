// A ranking loss as dense code for one row. docs/tutorial.md differentiates it.

func.func @list_mle(%scores: tensor<?xf32>, %labels: tensor<?xi64>,
                    %offsets: tensor<?xi64>) -> tensor<?xf32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %lists = jagged.partition %scores by %offsets : tensor<?xf32>, tensor<?xi64>
  %losses = jagged.map_rows %b in %lists
      (%s = %scores over %lists : tensor<?xf32>,
       %l = %labels over %lists : tensor<?xi64>) -> (per_row : tensor<?xf32>) {
    %sorted, %order = jagged.sort descending %l
        : tensor<?xi64> -> tensor<?xi64>, tensor<?xi64>
    %ranked = jagged.gather %s[%order] : tensor<?xf32>, tensor<?xi64> -> tensor<?xf32>
    %rivals = jagged.logcumsumexp reverse %ranked : tensor<?xf32> -> tensor<?xf32>
    %terms = arith.subf %rivals, %ranked : tensor<?xf32>
    %loss = linalg.reduce { arith.addf } ins(%terms : tensor<?xf32>)
        outs(%zero : tensor<f32>) dimensions = [0]
    jagged.yield %loss : tensor<f32>
  }
  return %losses : tensor<?xf32>
}
