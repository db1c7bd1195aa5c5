from tests.annotation.conftest import send, source  # noqa: F401
