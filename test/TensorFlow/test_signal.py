import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check, check_runs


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


@pytest.mark.parametrize(("window", "squared"), [(64, False), (50, True)])
def test_audio_spectrogram(window, squared):
    def spectrogram(x):
        return tf.raw_ops.AudioSpectrogram(
            input=x, window_size=window, stride=20, magnitude_squared=squared
        )

    check(spectrogram, normal(200, 2), also=[normal(131, 2)])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lower_frequency_limit": 310, "upper_frequency_limit": 7600, "dct_coefficient_count": 40},
    ],
)
def test_mfcc(settings):
    def mfcc(x, rate):
        return [tf.raw_ops.Mfcc(spectrogram=x, sample_rate=r, **settings) for r in (rate, 16000)]

    check(mfcc, normal(2, 3, 257) ** 2, np.int32(22050))


def test_transforms_of_any_length():
    def transforms(x):
        spectrum = tf.signal.rfft(x)
        return (
            tf.signal.irfft(spectrum * tf.math.conj(spectrum), tf.shape(x)[-1:]) / 100,
            tf.signal.rfft(x, 2 * tf.shape(x)[-1:] - 1),
            tf.signal.ifft2d(tf.complex(x, x * x)),
            tf.signal.rfft2d(x),
        )

    check_runs(transforms, [normal(2, 37)], [normal(3, 64)], [normal(1, 2)], [normal(1, 5003)])


@pytest.mark.parametrize("shape", [[1, 16000], [3, 4100]])
def test_long_transforms_of_a_fixed_length(shape):
    check(tf.signal.rfft2d, normal(*shape))
