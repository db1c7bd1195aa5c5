"""The hardware that training runs on, and how to get the most from it."""

import ctypes
import os
import platform
import re
from dataclasses import dataclass

import torch

from nodule_data.system.findings import NoduleError
from nodule_data.train.unused_gpu import unused_gpu

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


@dataclass(frozen=True)
class Machine:
    devices: tuple[torch.device, ...]  # one process trains on each
    half: torch.dtype | None  # for mixed precision

    @property
    def kind(self) -> str:
        return self.devices[0].type

    def __str__(self) -> str:
        name = {"cpu": f"the CPU (threads: {torch.get_num_threads()})", "mps": "the Apple GPU"}.get(self.kind)
        name = name or f"{len(self.devices)} x {torch.cuda.get_device_name(self.devices[0])}"
        return f"{name}, {str(self.half or torch.float32).removeprefix('torch.')}"


def find_machine(device: str | None, amp: bool = True) -> Machine:
    """`device` is `cpu`, `mps`, `cuda` or GPU numbers such as `0,1`. None takes the first GPU, else the CPU."""
    # The count includes GPUs whose driver is too old for this torch.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    apple = torch.backends.mps.is_available()
    names = (device or ("0" if gpus else "mps" if apple else "cpu")).lower().replace(" ", "").split(",")
    if set(names) == {"cpu"}:  # `cpu,cpu` tries the code for several GPUs on a machine with none
        return Machine((torch.device("cpu"),) * len(names), torch.bfloat16 if amp and _cpu_has_bfloat16() else None)
    if names == ["mps"] and apple:
        return Machine((torch.device("mps"),), None)
    numbers = [re.sub(r"^cuda:?", "", name) or "0" for name in names]
    if len(set(numbers)) < len(numbers) or not set(numbers) <= set(map(str, range(gpus))):
        found = ", ".join(["cpu", *["mps"] * apple, *map(str, range(gpus))])
        why = f" {unused.cause}. {unused.remedy}" if (unused := unused_gpu()) else ""
        raise NoduleError(f"device {device!r}: this machine's torch has no such device. It has: {found}.{why}")
    half = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return Machine(tuple(torch.device("cuda", int(number)) for number in numbers), half if amp else None)


def _cpu_has_bfloat16() -> bool:
    """Without these instructions bfloat16 is emulated, and slower than float32."""
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())


def prepare_device(device: torch.device, repeatable: bool) -> None:
    """Set this process up for training. On a GPU, kernels that give the same result each time are slower."""
    if device.type == "cpu":
        _keep_freed_memory()
    elif device.type == "cuda":
        torch.cuda.set_device(device)
        torch.use_deterministic_algorithms(repeatable, warn_only=True)
        torch.backends.cudnn.deterministic = repeatable
        torch.utils.deterministic.fill_uninitialized_memory = False
        if repeatable:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, and each step would fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_TOP_PAD, 2**26)  # which keeps the heaps of other threads too


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def memory_format(device: torch.device) -> torch.memory_format:
    """Ultralytics found channels-last wrong on Apple GPUs, and slow on CUDA under Windows."""
    plain = device.type == "mps" or (device.type == "cuda" and platform.system() == "Windows")
    return torch.contiguous_format if plain else torch.channels_last


def kept_per_pixel(network: torch.nn.Module, device: torch.device, side: int) -> float:
    """The bytes that a float32 training step keeps for its backward pass, for each input pixel."""
    blocks = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if not isinstance(tensor, torch.nn.Parameter):
            blocks[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        network.eval()(torch.zeros(1, 3, side, side, device=device))
    return sum(blocks.values()) / side**2
