"""Images, recordings and tables as samples."""

import json
import os
import wave
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from harness import lathe
from measuring import draws, subject, weights

#: Smooth, so that lossy formats keep it.
PIXELS = np.uint8(np.add.outer(np.add.outer(6 * np.arange(16), 3 * np.arange(24)), [30, 50, 70]))


def moments(data, *flags):
    """How many samples the data has, and the mean of each element of the input over them."""
    done = lathe("calibrate", "graph.pb", "--calibration", data, *flags, "-o", "s.json", "--json")
    found = json.loads(Path("s.json").read_text())["tensors"].values()
    parts = [part["channels"] for parts in found for part in parts if "channels" in part]
    mean = sum(np.array(part["sums"]) for part in parts) / sum(part["rows"] for part in parts)
    return json.loads(done.stdout)["samples"], mean


def flat_model(*shape):
    count = int(np.prod(shape))
    subject(lambda x: tf.reshape(x, (1, count)) @ weights(count, 3), draws(shape, count=1))


def refusal(data):
    return lathe("calibrate", "graph.pb", "--calibration", data, "-o", "s.json", status=1).stderr


def turned(path, **options):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif, **options)


def with_gamma(path):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", (100000).to_bytes(4, "big"))
    Image.fromarray(PIXELS).save(path, pnginfo=info)


def with_stray_bytes(path):
    Image.fromarray(PIXELS).save(path, quality=100)
    Path(path).write_bytes(Path(path).read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))


def saved(mode="RGB", **options):
    return lambda path: Image.fromarray(PIXELS).convert(mode).save(path, **options)


IMAGES = {
    "plain.bmp": saved(),
    "lossless.webp": saved(lossless=True),
    "packed.TIF": saved(compression="tiff_lzw"),
    "cmyk.tiff": saved("CMYK"),
    "cmyk.jpg": saved("CMYK", quality=100),
    "alpha.png": saved("RGBA"),
    "plain.ppm": saved(),
    "really_a_png.jpg": saved(format="png"),
    "gamma.png": with_gamma,
    "stray_bytes.jpg": with_stray_bytes,
    "turned.jpg": lambda path: turned(path, quality=100),
    "turned.webp": lambda path: turned(path, lossless=True),
    "turned.tif": turned,
    "turned.png": turned,
    "deep.png": lambda path: tf.io.write_file(path, tf.io.encode_png(np.uint16(PIXELS) * 257)),
    "odd [0] %d:name.png": saved(),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_has_the_same_pixels_in_any_format(name):
    flat_model(1, 16, 24, 3)
    IMAGES[name](name)
    assert moments(name)[1] == pytest.approx(PIXELS.ravel(), abs=3 if "jpg" in name else 1e-3)


DEEP = np.arange(20 * 35 * 3, dtype=np.uint16).reshape(20, 35, 3) * 9


def deep_png(path, pixels):
    tf.io.write_file(path, tf.io.encode_png(pixels))


def deep_pnm(path, pixels):
    kind = 5 if pixels.shape[2] == 1 else 6
    header = f"P{kind}\n# 8 255\n35 20\n65535\n"
    Path(path).write_bytes(header.encode() + pixels.astype(">u2").tobytes())


def deep_tiff(**options):
    return lambda path, pixels: tifffile.imwrite(path, pixels.squeeze(), **options)


DEEP_IMAGES = {
    "a.png": deep_png,
    "a.pnm": deep_pnm,
    "strips.tif": deep_tiff(rowsperstrip=3, byteorder=">"),
    "tiles.tif": deep_tiff(tile=(16, 16), compression="zlib", bigtiff=True),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", DEEP_IMAGES)
def test_sixteen_bits_are_kept(name, channels):
    pixels = DEEP[..., :channels]
    flat_model(1, *pixels.shape)
    DEEP_IMAGES[name](name, pixels)
    assert moments(name)[1] * 257 == pytest.approx(pixels.ravel(), abs=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(DEEP[..., 0]).save("a.png", exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open("a.png")))
    flat_model(1, *upright.shape, 1)
    assert moments("a.png")[1] * 257 == pytest.approx(upright.ravel(), abs=0.01)


@pytest.mark.parametrize("content", [b"push graphic-context\nviewbox 0 0 4 4\n", b"%!PS\n", b""])
def test_only_formats_of_pixels_are_read(content):
    flat_model(1, 4, 4, 1)
    Path("a.png").write_bytes(content)
    assert "not an image" in refusal("a.png")


def test_a_jpeg_that_is_cut_short_is_refused():
    flat_model(1, 4, 4, 3)
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save("a.jpg")
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:1500])
    assert "'a.jpg'" in refusal("a.jpg")


def put(path, colour):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (2, 2), tuple(200 * (i == colour) + len(path) for i in range(3))).save(path)


def linked():
    put("elsewhere/1.png", 1)
    os.symlink("../elsewhere", "set/green")
    os.symlink("..", "set/blue/again")


LAYOUTS = {
    "stray": (lambda: (put("set/green/1.png", 1), put("set/a.png", 2)), "'a.png'"),
    "nested": (lambda: (put("set/green/1.png", 1), put("set/blue/more/2.png", 0)), ""),
    "empty class": (lambda: os.mkdir("set/green"), "'green'"),
    "empty other": (lambda: (put("set/green/1.png", 1), os.mkdir("set/aside")), ""),
    "linked": (linked, "'blue/again'"),
    "notes": (lambda: (put("set/green/1.png", 1), Path("set/labels.csv").touch()), "'labels.csv'"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_file_or_folder_shifts_a_label(layout):
    model = subject(lambda x: tf.reduce_mean(x, (1, 2)), draws((1, 2, 2, 3), count=1))
    put("set/blue/1.png", 0)
    put("set/red/1.png", 2)
    arrange, named = LAYOUTS[layout]
    arrange()
    report = model.quantize("int8", "--eval", "set", "--image-std", "1", data="set")
    assert report["quantization"]["float_accuracy"] == 100
    assert [named in warning for warning in report["warnings"]] == [True] * bool(named)


TONE = np.sin(np.arange(64) / 3) / 2


def record(path, frames, width=2, rate=16000):
    with wave.open(path, "wb") as file:
        file.setparams((frames.shape[1], width, rate, 0, "NONE", ""))
        whole = (frames * 2**31).astype("<i4")[..., None].view(np.uint8)[..., 4 - width :]
        file.writeframes((whole + np.uint8(128 * (width == 1))).tobytes())


@pytest.mark.parametrize("shape", [(1, 64), (64, 1), (64,)])
@pytest.mark.parametrize("width, gains", [(1, [1]), (2, [0.5, 1.5]), (3, [1])])
def test_a_recording_is_read_from_minus_one_to_one(shape, width, gains):
    flat_model(*shape)
    record("a.wav", np.outer(TONE, gains), width)
    assert moments("a.wav")[1] == pytest.approx(TONE, abs=2.0 ** (2 - 8 * width))


def test_a_long_recording_is_cut_into_samples():
    flat_model(1, 24)
    record("a.wav", TONE[:, None])
    count, mean = moments("a.wav")
    assert count == 3 and mean == pytest.approx(
        np.pad(TONE, (0, 8)).reshape(3, 24).mean(0), abs=1e-4
    )


def test_recordings_must_have_one_rate():
    flat_model(1, 64)
    os.mkdir("set")
    record("set/a.wav", TONE[:, None])
    record("set/b.wav", TONE[:, None], rate=44100)
    assert "44100" in refusal("set")


TABLES = {
    "plain": "1.5,2,-3\n4,5e-1,6",
    "header": 'a,"b, c",d\r\n1.5,2,-3\r\n\r\n4,"0.5",6\r\n',
    "pandas": ",0,1,2\n0,1.5,2,-3\n1,4,.5,6\n",
    "pandas without index": "0,1,2\n1.5,2,-3\n4,.5,6\n",
    "semicolons": "Export of today;;\na;b;c\n1,5;2;-3\n4;0,5;6\n;;\n",
    "savetxt": "# a b c\n1.5 2 -3\n4  0.5 6\n",
    "tabs and labels": "Label\ta\tb\tc\n\tkg\tm\ts\n1\t1.5\t2\t-3\n0\t4\t0.5\t6\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_a_sample_for_each_row(form, encoding):
    flat_model(1, 3)
    Path("t.csv").write_bytes(TABLES[form].encode(encoding))
    count, mean = moments("t.csv")
    assert count == 2 and mean.tolist() == [2.75, 1.25, 1.5]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a,b,c\r\n1,2,3\r\n4,,6", "line 3, column 'b': the cell is empty"),
        ("1;2,5;3\n1.234;5;6", "line 2, column 1: '1.234'"),
        ("1,2,3,4\n5,6,7,8", "4 columns"),
        ("1,2,3\n5,6", "line 2 has 2 cells"),
        ("a,b,c", "no rows"),
        ("#DIV/0!,2,3\n4,5,6", "'#DIV/0!' is not a plain number"),
    ],
)
def test_a_doubtful_table_is_refused(text, cause):
    flat_model(1, 3)
    Path("t.csv").write_bytes(text.encode())
    assert cause in refusal("t.csv")


def test_inputs_take_the_columns_of_their_names():
    subject(lambda a, b: tf.concat([a, b], 1) @ weights(2, 3), draws((1, 1), (1, 1), count=1))
    Path("t.csv").write_text("note,x1,x0\nfirst,10,1\nsecond,20,2\n")
    assert moments("t.csv")[1].tolist() == [1.5, 15]
