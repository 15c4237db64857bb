"""Starting a process quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """What imports make lasts as long as the process. The garbage collector would search it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


LOAD_AS_WORKER = """
from mummyseg.core.start_up import loading_libraries

with loading_libraries():
    import mummyseg.execution.runner
"""
"""Python code for a worker."""
