"""The pages of the manual that need PyTorch or a download."""

from manual import follow


def test_pytorch(monkeypatch):
    assert "verified" in follow("docs/pytorch.md", monkeypatch)


def test_onnx(monkeypatch):
    assert "verified" in follow("docs/onnx.md", monkeypatch)


def test_a_language_model_chats(monkeypatch):
    assert "Paris" in follow("docs/language-models.md", monkeypatch)
