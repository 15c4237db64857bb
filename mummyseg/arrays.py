"""Names for the array types that cross module borders. Volumes are indexed (z, y, x)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Indexes = NDArray[np.int64]
