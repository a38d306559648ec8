import pytest
import tensorflow as tf

from harness import check, normal


def spectrum(*shape):
    return normal(*shape) + 1j * normal(*shape, seed=1)


@pytest.mark.parametrize("lengths", [[8], [16], [6], [7], [1], [4, 8], [3, 10], [2, 4, 8]])
def test_real_transforms(lengths):
    suffix = f"{len(lengths)}d" if len(lengths) > 1 else ""
    forward, inverse = (getattr(tf.signal, name + suffix) for name in ("rfft", "irfft"))
    check(lambda x: forward(x, lengths), normal(2, 3, 5, 9))
    check(lambda x: inverse(x, lengths), spectrum(2, 3, 5, 9))


@pytest.mark.parametrize("name", ["fft", "ifft", "fft2d", "ifft2d", "fft3d", "ifft3d"])
def test_complex_transforms(name):
    check(getattr(tf.signal, name), spectrum(2, 3, 5, 8))


def test_a_spectrogram_of_any_length_uses_the_builtin():
    def spectrogram(audio):
        return tf.abs(tf.signal.stft(audio, 48, 16, 64))

    assert check(spectrogram, normal(1, 200), also=[normal(1, 333)])["RFFT2D"] == 1
