"""The threads of the libraries behind NumPy's matrix products."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[object]:
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    """Found once, since that looks through every loaded library."""
    return ThreadpoolController().select(user_api="blas")
