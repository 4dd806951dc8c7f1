import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import config

from core.errors import StudioError
from core.training.compilation import CompiledObjective
from tests.support.step_gradients import assert_gradients_close, compute_step_gradients
from tests.support.training_data import TINY_CONFIG


@pytest.fixture
def _remove_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()
    with config.patch({"cpp.cxx": (str(tmp_path / "missing-compiler"),)}):
        yield


def compute_loss(values):
    return (values.sin() * 3).sum()


@pytest.mark.usefixtures("_remove_compiler")
def test_optional_compilation_falls_back_to_eager_without_compiler():
    objective = CompiledObjective(compute_loss, is_required=False)
    values = torch.zeros(4, requires_grad=True)
    for _ in range(2):
        objective(values).backward()
    assert values.grad.tolist() == [6] * 4


@pytest.mark.usefixtures("_remove_compiler")
def test_required_compilation_reports_missing_compiler():
    objective = CompiledObjective(compute_loss, is_required=True)
    with pytest.raises(StudioError, match=r'^compile = "on", but .+No working C\+\+ compiler'):
        objective(torch.zeros(4, requires_grad=True))


def test_compiled_cpu_step_matches_eager_step(dataset, rounds):
    """Inductor's C++ build takes a minute, so without --soak the traced graphs run unfused."""
    backend = CompileCounterWithBackend(rounds("aot_eager", "inductor"))
    overrides = TINY_CONFIG | {"method": "ae", "linear_modes": 0, "levels": 1, "skips": 0}
    expected = compute_step_gradients(dataset, overrides | {"compile": "off"}, "cpu")
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=backend):
        actual = compute_step_gradients(dataset, overrides | {"compile": "on"}, "cpu")
    assert backend.frame_count >= 1
    assert_gradients_close(actual, expected, 1e-3)
