import os

import pytest
from jagged import _program


@pytest.fixture(scope="session", autouse=True)
def _compiler_settings(tmp_path_factory):
    """An empty cache, and no optimisation by LLVM unless the environment asks for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAGGED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("JAGGED_OPTIMIZE", os.environ.get("JAGGED_OPTIMIZE", "0"))
        yield


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def compilations():
    """A function that counts the programs compiled so far."""
    return _program.compilations


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with every trace."""
    plan = pytest.importorskip("jagged.torch._plan")
    seen, trace = [], plan.trace
    monkeypatch.setattr(plan, "trace", lambda *a, **k: seen.append(a) or trace(*a, **k))
    return seen


@pytest.fixture
def set_compiler_option(monkeypatch):
    """Sets an environment variable, also for the programs that PyTorch has called already."""
    dispatch = pytest.importorskip("jagged.torch._dispatch")
    monkeypatch.setattr(dispatch, "_load", dispatch._load.__wrapped__)
    return monkeypatch.setenv


@pytest.fixture
def simulated_gpu(set_compiler_option):
    """Runs calls on CPU tensors as GPU code, in the simulator."""
    set_compiler_option("JAGGED_SIMULATE_CUDA", "1")
