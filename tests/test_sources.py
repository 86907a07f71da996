"""Every kind of source gives the same images."""

import gzip
import io
import json
import os
import shutil
import struct
import tarfile
import time
import zipfile
from pathlib import Path

import lmdb
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from scipy.io import savemat

from fccgan import UserError
from fccgan.data import sources
from fccgan.data.images import load_images

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
LABELS = np.arange(6, dtype=np.uint8) % 3


def test_folder_with_litter_and_broken_files(pets, sample, monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)  # as a user's own program may
    (pets / "dogs/11.png").rename(pets / "dogs/11 ü.JPG")
    for name in ".DS_Store", "cats/._00.png", "Thumbs.db", "notes.txt", "cats/empty.png":
        (pets / name).write_bytes(b"")
    (pets / "dogs/cut.png").write_bytes((pets / "cats/00.png").read_bytes()[:200])
    (pets / "dogs/gone.png").symlink_to("nowhere")
    (pets / "dogs/loop").symlink_to(pets)
    images = load_images(pets)
    assert np.array_equal(images.pixels, sample.pixels[:12]) and images.labels.tolist() == [0] * 6 + [1] * 6
    assert [Path(item["path"]).name for item in images.skipped] == ["empty.png", "cut.png", "gone.png"]


def test_mixed_sizes_and_colours(pets):
    Image.new("RGB", (90, 60), "red").save(pets / "z.png")
    images = load_images(pets, "24x16")
    assert (
        images.pixels.shape == (13, 16, 24, 3) and images.labels[-1] == -1 and (images.pixels[-1] == (255, 0, 0)).all()
    )


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_archives(pets, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "pets", kind, tmp_path, "pets")
    assert load_images(archive).fingerprint == load_images(pets).fingerprint
    assert load_images(archive).classes == ["cats", "dogs"]
    Path(archive).write_bytes(Path(archive).read_bytes()[:5000])
    with pytest.raises(UserError, match="Could not read .*pets"):
        load_images(archive)


def test_archive_paths_never_reach_the_disk(pets, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_MEMBER_BYTES", 5000)
    with tarfile.open(tmp_path / "pets/odd.tar", "w") as archive:
        for name, content in ("../escaped.png", (pets / "cats/00.png").read_bytes()), ("big.png", bytes(6000)):
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    images = load_images(tmp_path / "pets/odd.tar")
    assert len(images) == 1 and "limit" in images.skipped[0]["reason"] and not list(tmp_path.rglob("escaped.png"))


def test_a_damaged_zip_member_is_skipped(pets, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "pets.zip", "w") as archive:
        for file in sorted(pets.glob("cats/*")):
            archive.write(file, file.name)
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    assert len(load_images(path)) == 5 and "CRC" in load_images(path).skipped[0]["reason"]


def write_idx(folder, pixels):
    folder.mkdir(parents=True, exist_ok=True)
    for split, part in ("train", slice(None)), ("t10k", slice(2)):
        for name, array in ("images-idx3", pixels[part]), ("labels-idx1", LABELS[part]):
            header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
            (folder / f"{split}-{name}-ubyte").write_bytes(header + array.tobytes())


def test_idx_by_path_and_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("FCCGAN_CACHE", str(tmp_path))
    write_idx(raw := tmp_path / "datasets/MNIST/raw", COLOUR[..., 0])
    for source in raw, raw.parent, raw / "train-images-idx3-ubyte.gz", "MNIST":
        images = load_images(source)
        assert np.array_equal(images.pixels, COLOUR[..., :1]) and images.labels.tolist() == LABELS.tolist()
    assert len(load_images(raw / "t10k-images-idx3-ubyte")) == 2


def test_cifar(tmp_path):
    np.hstack([LABELS[:, None], COLOUR.transpose(0, 3, 1, 2).reshape(6, -1)]).tofile(tmp_path / "data_batch_1.bin")
    (tmp_path / "test_batch.bin").write_bytes(bytes(3073))
    (tmp_path / "batches.meta.txt").write_text("airplane\nautomobile\nbird\n\n")
    images = load_images(tmp_path)
    assert np.array_equal(images.pixels, COLOUR) and images.classes == ["airplane", "automobile", "bird"]


def test_svhn_by_path_and_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("FCCGAN_CACHE", str(tmp_path))
    monkeypatch.setattr(torchvision.datasets.SVHN, "download", lambda self: None)
    monkeypatch.setattr(torchvision.datasets.SVHN, "_check_integrity", lambda self: True)
    (folder := tmp_path / "datasets").mkdir()
    savemat(folder / "train_32x32.mat", {"X": COLOUR.transpose(1, 2, 3, 0), "y": np.where(LABELS, LABELS, 10)[:, None]})
    for source in folder, "svhn":
        images = load_images(source)
        assert np.array_equal(images.pixels, COLOUR) and images.classes == ["0", "1", "2"]


def test_flowers_and_celeba_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("FCCGAN_CACHE", str(tmp_path))
    for dataset in torchvision.datasets.Flowers102, torchvision.datasets.CelebA:
        monkeypatch.setattr(dataset, "_check_integrity", lambda self: True)
    flowers, faces = tmp_path / "datasets/flowers-102", tmp_path / "datasets/celeba"
    for folder, name in (flowers / "jpg", "image_{:05}.jpg"), (faces / "img_align_celeba", "{:06}.jpg"):
        folder.mkdir(parents=True)
        for index, image in enumerate(COLOUR, 1):
            Image.fromarray(image).save(folder / name.format(index), "PNG")
    savemat(flowers / "setid.mat", {"trnid": [1, 2], "valid": [3, 4], "tstid": [5, 6]})
    savemat(flowers / "imagelabels.mat", {"labels": LABELS + 1})
    rows = "".join(f"{index:06}.jpg 0\n" for index in range(1, 7))
    for name in "list_eval_partition", "identity_CelebA":
        (faces / f"{name}.txt").write_text(rows)
    for name in "list_bbox", "list_landmarks_align", "list_attr":
        (faces / f"{name}_celeba.txt").write_text(f"6\ncolumn\n{rows}")
    assert np.array_equal(load_images("flowers-102").pixels, COLOUR) and len(load_images("flowers102").classes) == 3
    assert np.array_equal(load_images("celeba").pixels, COLOUR)


def test_lsun(tmp_path):
    with lmdb.open(str(tmp_path / "bedroom_train_lmdb")) as database, database.begin(write=True) as writer:
        for index, image in enumerate(COLOUR):
            Image.fromarray(image).save(file := io.BytesIO(), "WEBP", lossless=True)
            writer.put(bytes([index]), file.getvalue())
    assert np.array_equal(load_images(tmp_path / "bedroom_train_lmdb").pixels, COLOUR)


def test_arrays_tensors_lists_and_datasets(tmp_path):
    tensor = torch.tensor(COLOUR).permute(0, 3, 1, 2) / 127.5 - 1
    np.save(tmp_path / "a.npy", COLOUR / 255)
    np.savez(tmp_path / "b.npz", COLOUR)
    np.savez(tmp_path / "c.npz", x_train=COLOUR, y_train=LABELS, x_test=COLOUR[:2])
    pictures = [Image.fromarray(image) for image in COLOUR]
    for index, picture in enumerate(pictures):
        picture.save(tmp_path / f"{index}.png")
    files = [tmp_path / name for name in ("a.npy", "b.npz", "c.npz")]
    dataset = torch.utils.data.TensorDataset(tensor, torch.tensor(LABELS))
    for source in *files, tensor, dataset, pictures, list(COLOUR), sorted(tmp_path.glob("*.png")):
        assert np.array_equal(load_images(source).pixels, COLOUR)
    assert load_images(dataset).labels.tolist() == LABELS.tolist()


def test_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.array([{}]))
    with pytest.raises(UserError, match="a.npz"):
        load_images(tmp_path / "a.npz")


def test_the_cache_notices_a_change_that_keeps_size_and_date(pets):
    Image.new("L", (28, 28), 10).save(path := pets / "z.bmp")
    status = path.stat()
    assert load_images(pets).pixels[-1].max() == 10
    time.sleep(0.02)
    Image.new("L", (28, 28), 20).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load_images(pets).pixels[-1].max() == 20


def test_too_little_disk_is_refused(pets, monkeypatch):
    usage = shutil.disk_usage(pets)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1000))
    with pytest.raises(UserError, match="FCCGAN_CACHE"):
        load_images(pets)


def test_the_cache_survives_a_kill_and_two_builders(pets, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("FCCGAN_CACHE", str(tmp_path / "cache"))
    with zipfile.ZipFile(path := tmp_path / "many.zip", "w") as archive:
        for index in range(6000):  # enough for worker processes
            archive.write(pets / f"cats/0{index % 6}.png", f"{index:04}.png")
    victim = spawn("info", path)
    while not list(tmp_path.glob("cache/images/*.rows")):
        assert victim.poll() is None
        time.sleep(0.01)
    victim.kill()
    victim.communicate(timeout=20)
    for process in [spawn("info", path, "--json") for _ in range(2)]:
        assert json.loads(process.communicate()[0])["images"] == 6000
    assert np.array_equal(load_images(path).pixels, np.tile(load_images(pets / "cats").pixels, (1000, 1, 1, 1)))
