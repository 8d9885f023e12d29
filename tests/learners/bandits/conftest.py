import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(here):
    return here
