"""The default size of a result's blocks."""

from ..core.devices import CPU, Device, DeviceName
from ..core.geometry import Box, Shape

# Larger blocks mean less halo and fewer files; smaller ones keep more workers busy.
_FEWEST_BLOCKS: dict[DeviceName, dict[Shape, int]] = {
    "cpu": {(512, 512, 512): 8192, (256, 512, 512): 4096, (256, 256, 256): 24, (128, 256, 256): 16, (64, 256, 256): 8},
    # A block costs a GPU some hundred kernel launches, however small it is.
    "gpu": {(512, 512, 512): 8192, (256, 512, 512): 32, (256, 256, 256): 8, (128, 256, 256): 0},
}
_SMALLEST_BLOCK: Shape = (64, 128, 128)
_MOST_OUTPUT_BYTES = 2**29


def block_shape(shape: Shape, device: Device = CPU, bytes_per_voxel: int = 3, preferred: Shape | None = None) -> Shape:
    """It does not depend on the number of workers, so that a run can resume with more or fewer."""
    for block, wanted in [*([(preferred, 0)] if preferred else []), *_FEWEST_BLOCKS[device.name].items()]:
        voxels = Box.of(block).size
        if Box.of(shape).size >= wanted * voxels and voxels * bytes_per_voxel <= _MOST_OUTPUT_BYTES:
            return block
    return _SMALLEST_BLOCK
