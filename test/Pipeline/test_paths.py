"""Models as people give them."""

import gzip
import io
import os
import shutil
import struct
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import ROOT, convert, lathe

EXAMPLE = ROOT / "examples/digits/saved_model"


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    yield
    assert os.listdir(tmp_path / "temporary") == []


def versions():
    shutil.copytree(EXAMPLE, "served/10")
    for other in ("9", "backup"):
        os.mkdir(f"served/{other}")
        Path(f"served/{other}/saved_model.pb").write_text("not this one")
    os.mkdir("served/11")
    return "served"


def zipped_on_a_mac():
    shutil.copytree(EXAMPLE, "packed/mon modèle")
    os.makedirs("packed/__MACOSX/mon modèle")
    Path("packed/__MACOSX/mon modèle/._saved_model.pb").write_text("a fork")
    return shutil.make_archive("mon modèle", "zip", "packed")


def zipped_on_windows():
    with zipfile.ZipFile("model.zip", "w") as archive:
        for path in filter(Path.is_file, EXAMPLE.rglob("*")):
            archive.writestr("\\".join(path.relative_to(EXAMPLE.parent).parts), path.read_bytes())
    return "model.zip"


@pytest.mark.parametrize(
    "give",
    [
        lambda: f"{EXAMPLE}/",
        lambda: EXAMPLE / "saved_model.pb",
        lambda: shutil.copytree(EXAMPLE, "ma réserve/модель 1"),
        versions,
        zipped_on_a_mac,
        zipped_on_windows,
        lambda: shutil.make_archive("hub", "gztar", EXAMPLE),
        lambda: shutil.make_archive("hub", "tar", ".", shutil.move(versions(), "modèle")),
    ],
)
def test_a_saved_model_is_found(give):
    convert(EXAMPLE, output="plain.tflite")
    assert convert(give())["verified"]
    assert Path("model.tflite").read_bytes() == Path("plain.tflite").read_bytes()


def test_an_archive_may_hold_one_model_file():
    os.mkdir("hub")
    convert(EXAMPLE, output="hub/1.tflite")
    Path("hub/labels.txt").write_text("zero")
    assert convert(shutil.make_archive("one", "gztar", "hub"))["source_format"] == "TFLite"
    assert convert("hub/1.tflite/")["verified"]
    shutil.copy("hub/1.tflite", "hub/2.tflite")
    message = lathe("inspect", shutil.make_archive("two", "zip", "hub"), status=1).stderr
    assert "'1.tflite' and '2.tflite'" in message


def tar_of(name, content=b"", **fields):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    for key, value in fields.items():
        setattr(member, key, value)
    return gzip.compress(member.tobuf() + content.ljust(2048, b"\0"), 0)


def zip_of(name, mode=0o100644, size=None):
    member, stream = zipfile.ZipInfo(name), io.BytesIO()
    member.external_attr = mode << 16
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(member, b"content", zipfile.ZIP_DEFLATED)
        member.file_size = size or member.file_size
    content = stream.getvalue()
    # The local header then leaves the size to the directory.
    return content[:22] + struct.pack("<I", 0xFFFFFFFF) + content[26:] if size else content


@pytest.mark.parametrize(
    "content, cause",
    [
        (tar_of("a/../../../escaped"), "outside its folder"),
        (tar_of("/escaped"), "outside its folder"),
        (zip_of("../../escaped"), "outside its folder"),
        (zip_of("..\\..\\escaped"), "outside its folder"),
        (tar_of("saved_model.pb", type=tarfile.SYMTYPE, linkname="../x"), "is a link"),
        (tar_of("saved_model.pb", type=tarfile.LNKTYPE, linkname="../x"), "is a link"),
        (tar_of("saved_model.pb", type=tarfile.FIFOTYPE), "is a device"),
        (zip_of("saved_model.pb", 0o120777), "is a link"),
        (tar_of("saved_model.pb", size=5 * 10**12), "declares 5.0 TB"),
        (zip_of("saved_model.pb", size=5 * 10**12), "declares"),
        (zip_of("saved_model.pb", size=10**9), "declares 1.0 GB"),
        (tar_of("model.pb", b"content").replace(b"content", b"CONTENT"), "damaged"),
        (tar_of("model.pb", b"content")[:600], "damaged"),
        (zip_of("model.pb")[:60], "cut short"),
        (zip_of("notes.txt"), "holds no SavedModel"),
        (zip_of("inner/model.pb"), "'archive/inner/model.pb'"),
        (zip_of("model.weights.h5"), "Keras"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused(content, cause):
    Path("archive").write_bytes(content)
    assert cause in lathe("inspect", "archive", status=1).stderr
    assert sorted(os.listdir()) == ["archive", "temporary"]
