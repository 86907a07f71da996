"""Files as people save them give the right pixels, or a named reason."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from fccgan.data.decode import decode, decode_many, upright_size

LOSSY = {
    "JPEG": {"quality": 98, "subsampling": 0},
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
    "HEIF": {"quality": 95, "chroma": 444},
}
OPTIONS = LOSSY | {"WEBP": {"lossless": True}, "PNG": {}, "BMP": {}, "TIFF": {}, "GIF": {}}
KINDS = [(name, "RGB") for name in OPTIONS] + [
    ("JPEG", "CMYK"),
    ("JPEG", "L"),
    ("TIFF", "CMYK"),
    ("BMP", "P"),
    ("WEBP", "RGBA"),
]
KINDS += [(name, mode) for name in ("PNG", "TIFF") for mode in ("L", "LA", "P", "RGBA", "I;16")]


def saved(image, name, **options):
    image.save(file := io.BytesIO(), name, **OPTIONS[name] | options)
    return file.getvalue()


def quadrants(height, width):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 2, : width // 2], pixels[: height // 2, width // 2 :] = (204, 51, 51), (51, 153, 102)
    pixels[height // 2 :, : width // 2], pixels[height // 2 :, width // 2 :] = (51, 51, 204), (204, 204, 153)
    return Image.fromarray(pixels)


def written(kind, size):
    """A file's content, and the pixels that a viewer would show."""
    (name, mode), image = kind, quadrants(*size)
    if mode in ("L", "LA", "I;16"):
        image = image.convert("L")
    stored = Image.fromarray(np.asarray(image).astype(np.uint16) * 257) if mode == "I;16" else image.convert(mode)
    return saved(stored, name), np.asarray(image.convert("RGB"))


sizes = st.tuples(st.integers(16, 70), st.integers(16, 70))


@settings(max_examples=150)
@given(st.sampled_from(KINDS), sizes)
def test_every_format_and_mode(kind, size):
    content, expected = written(kind, size)
    assert np.abs(decode(content, size).astype(int) - expected).mean() <= (4 if kind[0] in LOSSY else 0)


@settings(max_examples=300)
@given(st.sampled_from(KINDS), sizes, st.floats(0, 1))
def test_a_truncated_file_is_never_half_read(kind, size, share):
    content, _ = written(kind, size)
    (result,) = decode_many([content[: int(share * len(content))]], size, 3)
    assert result == decode(content, size).tobytes() or (isinstance(result, str) and result)


@given(st.tuples(st.integers(16, 200), st.integers(16, 200)), sizes)
def test_cropping_is_centred_and_exact(stored, asked):
    pixels = decode(saved(quadrants(2 * stored[0], 2 * stored[1]), "PNG"), asked)
    corners = np.ix_([0, -1], [0, -1])
    assert pixels.shape == (*asked, 3)
    assert np.abs(pixels[corners].astype(int) - np.asarray(quadrants(2, 2))).max() < 25


@pytest.mark.parametrize("name", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(name, orientation):
    turns = Image.Transpose
    undo = [
        turns.FLIP_LEFT_RIGHT,
        turns.ROTATE_180,
        turns.FLIP_TOP_BOTTOM,
        turns.TRANSPOSE,
        turns.ROTATE_90,
        turns.TRANSVERSE,
        turns.ROTATE_270,
    ]
    exif, upright = Image.Exif(), quadrants(64, 96)
    exif[0x0112] = orientation
    content = saved(upright.transpose(undo[orientation - 2]), name, exif=exif.tobytes())
    assert upright_size(content) == (64, 96)
    assert np.abs(decode(content, (64, 96)).astype(int) - upright).mean() < 4


def test_colour_profile_is_applied():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = b"br"  # a profile in which the first channel is blue
    image = quadrants(16, 16)
    assert (
        np.abs(
            decode(saved(image, "PNG", icc_profile=bytes(profile)), (16, 16)) - np.asarray(image, int)[..., ::-1]
        ).max()
        <= 2
    )
    assert np.array_equal(decode(saved(image, "PNG", icc_profile=b"damaged"), (16, 16)), image)


def raw_png(width, height, depth, colour, rows, key=b""):
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))] + [(b"tRNS", key)] * bool(key)
    chunks += [(b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body)) for name, body in chunks
    )


@pytest.mark.parametrize(
    ("depth", "colour", "row", "key"),
    [
        (2, 0, b"\x40", b"\0\1"),
        (4, 0, b"\x50", b"\0\5"),
        (8, 0, b"\x55\0", b"\0\x55"),
        (16, 0, b"\x55\x44\0\0", b"\x55\x44"),
        (16, 2, b"\x55\x44" * 3 + bytes(6), b"\x55\x44" * 3),
    ],
)
def test_transparent_colour_at_any_depth(depth, colour, row, key):
    content = raw_png(2, 1, depth, colour, b"\0" + row, key)
    assert decode(content, (1, 2)).tolist() == [[[255] * 3, [0] * 3]]
    assert decode(content, (1, 2), 4).tolist() == [[[0] * 4, [0, 0, 0, 255]]]


def test_a_huge_image_is_refused_by_its_header():
    assert decode_many([raw_png(20_000, 20_000, 8, 0, b"")], (16, 16), 3) == ["more than 300,000,000 pixels"]
