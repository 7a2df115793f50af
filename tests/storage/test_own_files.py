import shutil

import pytest

from cohort.storage import own_files
from cohort.storage.own_files import MANIFEST, NotOursError, OwnFiles, is_exported, write_own


def held(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_our_files_are_replaced_and_deleted_after_the_folder_has_moved(tmp_path):
    OwnFiles(tmp_path / "a").write({"page": b"1", "figures/x": b"1", "figures/y": b"1"})
    folder = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    (folder / "figures/mine").write_bytes(b"mine")
    own = OwnFiles(folder)
    own.write({"page": b"2", "figures/x": b"2"}, stale=own.listed("figures/"))
    assert held(folder) == {"page": b"2", "x": b"2", "mine": b"mine"}
    assert OwnFiles(folder).listed() == ["page", "figures/x"] and is_exported(folder / "page")


@pytest.mark.parametrize("how", ["replaced", "deleted"])
@pytest.mark.parametrize("whose", ["never ours", "edited", "an earlier one put back"])
def test_a_users_file_stops_the_whole_write(whose, how, tmp_path):
    write_own(tmp_path / "ours", b"1")
    if whose != "never ours":
        write_own(tmp_path / "theirs", b"0" if whose == "an earlier one put back" else b"1")
        write_own(tmp_path / "theirs", b"1")
    (tmp_path / "theirs").write_bytes(b"0")
    contents = {"ours": b"2", "new": b"2"} | ({"theirs": b"2"} if how == "replaced" else {})
    with pytest.raises(NotOursError, match="theirs"):
        OwnFiles(tmp_path).write(contents, stale=["theirs"])
    assert held(tmp_path) == {"ours": b"1", "theirs": b"0"}


def test_an_equal_file_is_no_obstacle_and_stays_the_users(tmp_path):
    (tmp_path / "a").write_bytes(b"1")
    write_own(tmp_path / "a", b"1")
    with pytest.raises(NotOursError):
        write_own(tmp_path / "a", b"2")


def test_links_and_folders_are_never_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    (tmp_path / "folder").mkdir()
    for name in ("link", "folder"):
        with pytest.raises(NotOursError, match=name):
            write_own(tmp_path / name, b"1")


def test_an_interrupted_write_can_be_done_again(tmp_path, monkeypatch):
    OwnFiles(tmp_path).write({"a": b"1", "b": b"1"})
    replacing = own_files.replacing

    def full_at_b(path):
        if path.name == "b":
            raise OSError("disk full")
        return replacing(path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(own_files, "replacing", full_at_b)
        OwnFiles(tmp_path).write({"a": b"2", "b": b"2"})
    with (tmp_path / MANIFEST).open("ab") as file:
        file.write(b'\n["a", ["12')
    for content in (b"3", b"4"):
        OwnFiles(tmp_path).write({"a": content, "b": content})
    assert held(tmp_path) == {"a": b"4", "b": b"4"}
