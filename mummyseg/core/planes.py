"""One number for any slice along any axis. Along z, it is the slice's index."""

from .geometry import Box, Shape, as_shape

_PER_AXIS = 2**30


def plane_of(axis: int, index: int) -> int:
    return axis * _PER_AXIS + index


def axis_and_index(plane: int) -> tuple[int, int]:
    return divmod(plane, _PER_AXIS)


def is_along_z(plane: int) -> bool:
    return plane < _PER_AXIS


def plane_box(plane: int, shape: Shape) -> Box:
    axis, index = axis_and_index(plane)
    return Box(
        as_shape(index if each == axis else 0 for each in range(3)),
        as_shape(index + 1 if each == axis else side for each, side in enumerate(shape)),
    )


def plane_name(plane: int) -> str:
    """Counted from 1, such as 22 or y 40."""
    axis, index = axis_and_index(plane)
    return f"{'zyx'[axis]} {index + 1}" if axis else str(index + 1)
