"""The calls that differ between systems. `make test-windows` runs the other half of each."""

import datetime
import os
import threading
import zoneinfo
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from features import system
from features.files import bytes_at
from features.outputs import atomic_output
from features.tables.cells import _seconds_of


def test_threads_read_at_any_place_and_leave_the_position(tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "file").write_bytes(content := random.bytes(5000))
    spans = random.integers(6000, size=(2000, 2)).tolist()
    with open(tmp_path / "file", "rb", 0) as file, ThreadPoolExecutor(4) as threads:
        file.seek(7)
        read = list(threads.map(lambda span: bytes_at(file.fileno(), *span), spans))
        assert file.tell() == 7
    assert read == [content[start : start + size] for start, size in spans]


def test_a_temporary_file_opens_again_and_then_vanishes():
    descriptor, path = system.temporary_file()
    with open(descriptor, "wb", 0) as file:
        file.write(b"a\r\n\x1ab\n")
        with open(path, "rb", opener=system.open_temporary) as again:
            again.seek(0)
            assert again.read() == b"a\r\n\x1ab\n"
    assert not os.path.exists(path)


def test_a_pipe_can_be_read_once_it_has_data_or_is_closed():
    reader, writer = os.pipe()
    assert not system.can_read(reader) and not system.can_read(reader, 0.05)
    os.write(writer, b"abc")
    assert system.can_read(reader) and system.bytes_waiting(reader) == 3
    os.read(reader, 3)
    threading.Timer(0.05, os.close, [writer]).start()
    assert system.can_read(reader, None) and os.read(reader, 1) == b""
    os.close(reader)


def test_a_save_outlasts_a_brief_reader(tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    with open(tmp_path / "model", "rb") as reader:
        threading.Timer(0.2, reader.close).start()
        with atomic_output(tmp_path / "model") as file:
            file.write(b"new\n")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new\n"]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Warsaw", "Australia/Lord_Howe", "-03:30"])
def test_times_are_local_without_arrows_time_zones(zone):
    seconds = np.random.default_rng(0).integers(1_690_000_000, 1_730_000_000, 20_000).tolist()
    fixed = datetime.timezone(-datetime.timedelta(hours=3.5))
    local = fixed if zone[0] == "-" else zoneinfo.ZoneInfo(zone)
    times = [datetime.datetime.fromtimestamp(second, local) for second in seconds]
    expected = [time.replace(tzinfo=datetime.UTC).timestamp() for time in times]
    assert _seconds_of(pa.array(seconds, pa.timestamp("s", zone))).tolist() == expected
