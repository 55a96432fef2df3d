from pathlib import Path

import pytest

from peerage.core.staging import staged


@pytest.mark.parametrize("interrupted_move", range(4))
def test_an_interruption_at_any_move_restores_the_old_files(
    tmp_path, monkeypatch, interrupted_move
):
    for name in "ab":
        (tmp_path / name).write_text("old")
    rename, moves = Path.rename, iter(range(99))

    def flaky_rename(source, target):
        if next(moves) == interrupted_move:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", flaky_rename)
    with pytest.raises(KeyboardInterrupt), staged(tmp_path, "ab") as scratch:
        for name in "ab":
            (scratch / name).write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
