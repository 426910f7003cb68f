"""pytest suites that check the promises, for authors of backends and engine hooks. Subclass and run them."""

import pytest

pytest.register_assert_rewrite("vocabridge.conformance.backend", "vocabridge.conformance.engine")
