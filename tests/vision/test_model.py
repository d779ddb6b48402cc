import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest
import torch

from packshot.client.synthetic import packshot
from packshot.proto.errors import CatalogError
from packshot.vision import int8_matrix, network
from packshot.vision.model import Model
from packshot.vision.model_files import identify, model_folder
from packshot.vision.presets import DEFAULT
from packshot.vision.signatures import Signer, random_planes

SMALL = "facebook/dinov2-small"


@pytest.fixture(scope="module")
def model():
    return Model(identify(SMALL))


@pytest.fixture(scope="module")
def pictures():
    return [np.asarray(packshot(seed)) for seed in range(3)]


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model_folder(model.identity), tmp_path / "model")


def test_an_embedding_depends_on_neither_its_batch_nor_other_threads(model, pictures):
    together = model.embed(pictures)
    with ThreadPoolExecutor(3) as pool:
        alone = np.concatenate(list(pool.map(lambda picture: model.embed([picture]), pictures)))
    np.testing.assert_array_equal(alone, together)
    assert together.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, rtol=1e-5)


def test_the_padded_batches_of_a_gpu_give_the_same_embeddings(model, pictures, monkeypatch):
    alone = model.embed(pictures)
    monkeypatch.setitem(network.BATCH_SIZES, "cpu", 2)
    padding = network.Network(model_folder(model.identity))
    monkeypatch.setattr(model, "_network", lambda: padding)
    batched = model.embed(pictures)
    np.testing.assert_allclose((alone * batched).sum(axis=1), 1, atol=2e-3)
    np.testing.assert_array_equal(model.embed(pictures[::-1])[::-1], batched)


@pytest.mark.skipif(not int8_matrix.is_supported(), reason="needs AVX2")
@pytest.mark.parametrize("name", [SMALL, DEFAULT.model])
def test_int8_gives_the_embeddings_of_float32_and_leaves_torch_its_threads(name, pictures, monkeypatch):
    folder, threads = model_folder(identify(name)), torch.get_num_threads()
    monkeypatch.setattr(network, "best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(network, "best_dtype", lambda _: torch.float32)
    quick = network.Network(folder).embed(pictures)
    monkeypatch.setattr(network, "suits_int8", lambda _: False)
    exact = network.Network(folder).embed(pictures)
    assert 0.997 < (quick * exact).sum(axis=1).min() < 0.99999
    with ThreadPoolExecutor(1) as new:
        assert new.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads


def test_the_model_works_in_a_forked_child_and_after_the_main_thread_has_returned():
    script = f"""
import os, signal, threading, numpy as np
from packshot.vision.model import Model
from packshot.vision.model_files import identify
model = Model(identify({SMALL!r}))
def embed():
    print(len(model.embed([np.zeros((8, 8, 3), np.uint8)] * 2)), flush=True)
embed()
if not os.fork():
    signal.alarm(100)
    embed()
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), embed())).start()
"""
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}  # neither survives a fork
    done = subprocess.run([sys.executable, "-c", script], env=one_core, capture_output=True, timeout=200)
    assert done.stdout.split() == [b"2"] * 3, done.stderr


def test_a_pooled_region_is_most_like_what_it_holds(model, pictures):
    side = min(min(picture.shape[:2]) for picture in pictures)
    left, right = (picture[:side, :side] for picture in pictures[:2])
    boxes = np.array([(0, 0, side, side), (side, 0, 2 * side, side), (2 * side - 1, 0, 2 * side, 1)], float)
    pooled = model.embed_regions(np.hstack([left, right]), boxes)
    assert np.isfinite(pooled).all()
    assert (pooled[:2] @ model.embed([left, right]).T).argmax(axis=0).tolist() == [0, 1]


def test_a_cached_model_needs_no_network(model, monkeypatch):
    download = huggingface_hub.snapshot_download

    def offline(*arguments, local_files_only, **options):
        assert local_files_only
        return download(*arguments, local_files_only=True, **options)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert model_folder(identify(SMALL)).name == model.identity.version


def test_a_folder_serves_as_a_model_until_it_changes(model, copy, pictures):
    identity = identify(str(copy))
    np.testing.assert_array_equal(Model(identity).embed(pictures[:1]), model.embed(pictures[:1]))
    with (copy / "model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\1\2\3\4")
    with pytest.raises(CatalogError, match="has changed"):
        model_folder(identity)


def test_broken_or_pickled_weights_are_refused(copy, pictures):
    (copy / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(CatalogError, match="cannot load"):
        Model(identify(str(copy))).embed(pictures)
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(CatalogError, match=r"no model\.safetensors"):
        identify(str(copy))


def test_signatures_are_the_signs_of_centred_projections_and_track_angles():
    rng = np.random.default_rng(0)
    offsets = rng.standard_normal((200, 300), np.float32)
    signer = Signer(np.full(300, 5, np.float32), random_planes(300))
    signatures = signer.sign(offsets + signer.mean)
    bits = np.unpackbits(signatures.view(np.uint8), axis=1, bitorder="little")
    projected = offsets @ signer.projection
    assert (bits == (projected > 0))[abs(projected) > 1e-4].all()
    turned = signer.sign(offsets + rng.standard_normal((200, 300), np.float32) + signer.mean)  # by 45 degrees
    assert np.bitwise_count(signatures ^ turned).sum(axis=1).mean() == pytest.approx(32, abs=2)
