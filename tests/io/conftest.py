import pytest

import eventlog as el
from eventlog.io import delimited, files


@pytest.fixture(params=["one chunk", "many chunks"])
def read_content(request, tmp_path, monkeypatch):
    """Write content to a file and collect it. Tiny chunks simulate a large file."""
    if request.param == "many chunks":
        monkeypatch.setattr(files, "CHUNK_BYTES", 7)
        monkeypatch.setattr(delimited, "SAMPLE_ROWS", 1)

    def read_content(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return el.read_table(tmp_path / name, **options).collect()

    return read_content


@pytest.fixture(scope="session", params=[0, 150_000], ids=["small", "over 4 MiB"])
def filler_rows(request):
    """ASCII rows for the columns id, step, at and user."""
    return "".join(f"{index},Open,2024-01-31 09:00:00,Ann\n" for index in range(request.param))
