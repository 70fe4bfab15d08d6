"""Tables of named cases."""

from typing import Any

import pytest


def cases(arguments: str, **rows: Any) -> pytest.MarkDecorator:
    """Runs a test once for each row, under the row's name."""
    return pytest.mark.parametrize(arguments, list(rows.values()), ids=list(rows))
