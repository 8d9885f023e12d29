import pytest


@pytest.fixture
def small_parts(monkeypatch):
    """Tables in files are read a few rows at a time."""
    monkeypatch.setattr("features.tables.csv_file.BLOCK_BYTES", 1000)
    monkeypatch.setattr("features.tables.csv_file._BYTES_A_COLUMN", 0)
    monkeypatch.setattr("features.tables.arrow_sources._CELLS_IN_A_PART", 200)
    monkeypatch.setattr("features.tables.arrow_sources._FEWEST_ROWS_IN_A_PART", 1)


@pytest.fixture
def streaming(small_parts, monkeypatch):
    """Every table in a file streams, as if it were too large for memory."""
    monkeypatch.setattr("features.tables.encoder.IN_MEMORY_BYTES", 1)
    monkeypatch.setattr("features.tables.encoder.SAMPLE_BYTES", 1)
    monkeypatch.setattr("features.tables.arrow_sources._BUCKET_BYTES", 20_000)
