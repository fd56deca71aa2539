"""A pretend GPU: tensors stay in main memory, claim to be on CUDA, and obey its rules for mixing.

It finds tensors left on the wrong device. It says nothing of kernels, rounding, memory or speed.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}


class WrongDevice(BaseException):
    """Not an Exception, so that no handler of the product's can hide it."""


@contextmanager
def pretend_gpu():
    with patch("torch.cuda.is_bf16_supported", return_value=False), _Rules():
        yield GPU


def _on_gpu(tensor):
    # The mark is on the storage, which views and parameters share.
    return getattr(tensor.untyped_storage(), "on_pretend_gpu", False)


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _placed(result, on_gpu):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_pretend_gpu = on_gpu
    return result


def _destination(name, args, kwargs):
    """Whether a call that names a device names the GPU; None if it names none."""
    if name in ("cpu", "cuda"):
        return name == "cuda"
    if name == "new_tensor" and not kwargs.get("device"):
        return _on_gpu(args[0])
    for each in (kwargs.get("device"), *(args[1:2] if name in ("to", "type_as") else ())):
        if isinstance(each, Tensor):
            return _on_gpu(each)
        if isinstance(each, str | torch.device):
            return torch.device(each).type == "cuda"
    return None


def _check(name, args, kwargs):
    """For a call with a tensor on the GPU among its arguments."""
    operands = _tensors((args, kwargs))
    if name in ("numpy", "__array__"):
        raise WrongDevice("numpy cannot read a tensor on the GPU")
    if name in ("__getitem__", "__setitem__"):
        # Indices may come from the CPU, and so may the values for a slice.
        indices = [each for each in _tensors(args[1]) if each.ndim]
        if not any(map(_on_gpu, [args[0], *indices])) and not (indices and args[2:]):
            return
        operands = _tensors((args[0], args[2:] if indices else ()))
    changes_first = name.endswith("_") and not name.endswith("__")
    for at, each in enumerate(operands):
        is_scalar = not each.ndim and not (changes_first and at == 0)
        if not (_on_gpu(each) or is_scalar):
            raise WrongDevice(f"{name} got a {tuple(each.shape)} on the CPU beside one on the GPU")


class _Rules(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        if (to_gpu := _destination(name, args, kwargs)) is not None:
            return self._make(func, name, args, kwargs, to_gpu)
        if name in _MAY_MIX or not any(map(_on_gpu, _tensors((args, kwargs)))):
            return func(*args, **kwargs)
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            return {"device": GPU, "is_cuda": True, "is_cpu": False}[func.__self__.__name__]
        _check(name, args, kwargs)
        result = func(*args, **kwargs)
        return _placed(result, _on_gpu(args[0]) if name == "__getitem__" else True)

    def _make(self, func, name, args, kwargs, to_gpu):
        if to_gpu and kwargs.get("generator"):
            raise WrongDevice(f"{name} cannot draw on the GPU from the CPU's generator")
        if name == "cuda":
            func, args = Tensor.cpu, args[:1]
        if name == "to" and args[1:] and isinstance(args[1], str | torch.device):
            args = (args[0], "cpu", *args[2:])
        result = func(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))
        shared = any(
            result.untyped_storage() is each.untyped_storage() for each in _tensors(args[:1])
        )
        return _placed(result.clone() if shared and _on_gpu(result) != to_gpu else result, to_gpu)
