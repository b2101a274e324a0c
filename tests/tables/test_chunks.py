"""A piece of text is parsed in several chunks, which must leave no trace."""

import pytest

from causalshift import InputError, read_table

ROWS = 30_000  # of 100 bytes, which makes three chunks


def written(path, lines, end="\n"):
    path.write_bytes(end.join(["x,y,note", *lines]).encode())
    return path


def rows():
    return [f"{i}.5,{i % 7},{'n' * 90}" for i in range(ROWS)]


@pytest.mark.parametrize(
    "note", ["n", "n" * 2**22, '"' + ("n" * 99 + "\n") * 25_000 + '"'], ids=["short", "long", "many lines"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_row_of_any_length_is_read(tmp_path, note, end):
    lines = rows()
    lines[15_000] = f"15000.5,0,{note}"
    frame = read_table(written(tmp_path / "t.csv", lines, end), features=["x", "y"])
    assert frame["x"].tolist() == [i + 0.5 for i in range(ROWS)]


@pytest.mark.parametrize("line", ["1,2", "1,two,n"])
def test_a_bad_row_in_a_late_chunk_is_named(tmp_path, line):
    lines = rows()
    lines[5000], lines[15_000], lines[25_000] = "", " ", line
    with pytest.raises(InputError, match="row 25002"):
        read_table(written(tmp_path / "t.csv", lines), features=["x", "y"])
