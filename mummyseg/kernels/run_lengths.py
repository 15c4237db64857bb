"""Amira's run-length code, HxByteRLE."""

from ..core.arrays import Array
from .compiled import kernel

LONGEST_RUN = 127


@kernel
def unpack_runs(packed: Array, out: Array, filled: int, wanted: int) -> tuple[int, int]:
    """Add whole packets to the `filled` bytes of `out` until it has `wanted`; it needs `LONGEST_RUN` more as room.

    A packet is a count and one byte to repeat, or 128 plus a count and as many bytes. Returns how many bytes of
    `packed` were used, and how many of `out` are filled.
    """
    used = 0
    while filled < wanted and used + 1 < len(packed):
        count, is_literal = packed[used] & LONGEST_RUN, packed[used] > LONGEST_RUN
        after = used + 1 + (count if is_literal else 1)
        if after > len(packed):
            break
        run, given = out[filled : filled + count], packed[used + 1 : after]
        if is_literal:
            for index in range(count):
                run[index] = given[index]
        else:
            run[:] = given[0]
        used, filled = after, filled + count
    return used, filled
