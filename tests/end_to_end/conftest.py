import uuid

import pytest


@pytest.fixture(scope="module")
def shop(cluster):
    return cluster.create_app(f"shop-{uuid.uuid4().hex}")
