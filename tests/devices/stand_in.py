"""A second device that does real CPU arithmetic under a GPU's rules.

It raises when devices mix or a tensor goes to NumPy, and counts launches and waits of the host.
Importing it registers the device for good, so only a process of its own may do that.
"""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.bfloat16]
CARD, CPU = torch.device("standin", 0), torch.device("cpu")
# The host must wait for these, to learn a value, a size or whether they failed.
WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount", "isin"),
    *("_unique2", "unique_consecutive", "repeat_interleave", "_linalg_check_errors"),
    *("_linalg_eigh", "cholesky_inverse"),
}
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")

counts = Counter()


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, **layout, dtype=values.dtype, device=CARD
        )
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return run(operation, arguments, options or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, **_):
        raise TypeError("a tensor on the card cannot become a NumPy array")


class CardGenerator(torch.Generator):
    device = CARD


def _mapped(change, value):
    """With each tensor changed. PyTorch's general version would take most of the tests' time."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)([_mapped(change, each) for each in value])
    return {n: _mapped(change, v) for n, v in value.items()} if isinstance(value, dict) else value


def run(operation, arguments, options):
    name, target = operation.overloadpacket.__name__, options.get("device")
    tensors = []
    _mapped(tensors.append, (arguments, options))
    wrappers = {id(each.on_host): each for each in tensors if isinstance(each, OnCard)}
    on_card = target.type == CARD.type if target else bool(wrappers)
    if not on_card and not wrappers:
        return operation(*arguments, **options)
    _require_one_device(name, arguments, tensors)
    masks = name in INDEXING and any(i is not None and i.dtype == torch.bool for i in arguments[1])
    counts["waits"] += name in WAITING or masks or not on_card
    counts["launches"] += not operation.is_view
    arguments, options = _mapped(lambda each: getattr(each, "on_host", each), (arguments, options))
    result = operation(*arguments, **options | ({"device": CPU} if target else {}))
    if not on_card or (name == "copy_" and id(result) not in wrappers):
        return result

    def wrapped(values):
        own = wrappers.get(id(values))
        return OnCard(values) if own is None or own.shape != values.shape else own

    return _mapped(wrapped, result)


def _require_one_device(name, arguments, tensors):
    """As on CUDA, copies, scalars and the indices of a tensor on the card may be on the CPU."""
    if name in INDEXING:
        tensors = [arguments[0], *(each for each in arguments[2:] if torch.is_tensor(each))]
    on_host = [
        t
        for t in tensors
        if not isinstance(t, OnCard) and (t.dim() or (t is arguments[0] and name.endswith("_")))
    ]
    if (
        on_host
        and name not in ("_to_copy", "copy_")
        and not name.endswith("_like")
        and not name.startswith("new_")
    ):
        raise RuntimeError(f"{name} mixes tensors on the card and on the CPU")


class Factories(TorchDispatchMode):
    """Catches the operations that make a tensor on the card from none."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return run(operation, arguments, options or {})


class Literals(TorchFunctionMode):
    """The dispatcher sees neither Python values becoming tensors, nor a generator's class."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], OnCard):
            return OnCard(arguments[0].on_host.new_tensor(*arguments[1:], **options))
        if function in (torch.tensor, torch.as_tensor) and str(options.get("device")).startswith(
            CARD.type
        ):
            return function(*arguments, **options | {"device": CPU}).to(CARD)
        result = function(*arguments, **options)
        generator = options.get("generator")
        if generator and generator.device.type != result.device.type:
            raise RuntimeError(f"{function.__name__} draws with a generator of another device")
        return result
