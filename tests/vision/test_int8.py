import numpy as np
import pytest
import torch

from packshot.vision.int8_layers import gelu
from packshot.vision.int8_matrix import BLOCK, ROWS, Int8Matrix, is_supported

pytestmark = pytest.mark.skipif(not is_supported(), reason="needs AVX2")


def multiplied(inputs, weights, bias):
    matrix = Int8Matrix(weights, bias)
    rounded = matrix.rounded(inputs)
    out = np.full((len(rounded) * ROWS, len(weights)), np.nan, np.float32)
    matrix.multiply(rounded, out, 1, matrix.panels)
    matrix.multiply(rounded, out, 0, 1)
    return out[: len(inputs)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize("rows", [1, 4, 37])
def test_a_product_is_numpys_to_about_one_per_cent(rows):
    inputs, weights, bias = normal(rows, 96, seed=1), normal(48, 96), normal(48, seed=2)
    exact = inputs @ weights.T + bias
    assert np.std(multiplied(inputs, weights, bias) - exact) < 0.013 * exact.std()


def test_a_huge_term_drowns_no_other_block():
    inputs, weights = normal(8, 256, seed=1), normal(32, 256)
    inputs[:, 5], weights[:16, :BLOCK] = 1e4, 0
    errors = (multiplied(inputs, weights, np.zeros(32, np.float32)) - inputs @ weights.T)[:, :16]
    assert np.abs(errors).max() < 1  # of sums of about 15


def test_no_sum_overflows_when_the_vectors_are_parallel():
    """Also those that the Hadamard matrix turns into one term, into two neighbours, or into equal ones."""
    hadamard = np.float32(-1) ** np.bitwise_count(np.arange(BLOCK)[:, None] & np.arange(BLOCK))
    vectors = np.vstack([hadamard, hadamard[::2] + hadamard[1::2], np.eye(BLOCK), normal(64, BLOCK)])
    vectors = np.vstack([vectors, -vectors]).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = multiplied(vectors, vectors, np.zeros(len(vectors), np.float32))
    np.testing.assert_allclose(found, vectors @ vectors.T, atol=0.03)


def test_zeros_give_the_bias():
    bias, weights = normal(32), normal(32, 64)
    weights[3], weights[:, 7] = 0, 0
    np.testing.assert_array_equal(multiplied(np.zeros((1, 64), np.float32), weights, bias)[0], bias)
    assert multiplied(normal(1, 64), weights, bias)[0, 3] == pytest.approx(bias[3])


def test_gelu_is_torchs():
    values = np.append(np.linspace(-12, 12, 4001), [-500, 500]).astype(np.float32)
    exact = torch.nn.functional.gelu(torch.from_numpy(values), approximate="tanh")
    np.testing.assert_allclose(gelu(values), exact, atol=3e-4)
