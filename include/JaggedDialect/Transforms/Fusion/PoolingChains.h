#ifndef JAGGED_TRANSFORMS_FUSION_POOLINGCHAINS_H
#define JAGGED_TRANSFORMS_FUSION_POOLINGCHAINS_H

#include "mlir/IR/Operation.h"

namespace mlir::jagged {

/// Makes one `map_rows` of each `dense_bmm`, optional `softmax` and
/// `jagged_bmm` that only feed each other, with any elementwise code between
/// them, if their widths are ones that attention is tiled for.
void mergePoolingChains(Operation *root);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_FUSION_POOLINGCHAINS_H
