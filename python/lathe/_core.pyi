from collections.abc import Mapping
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

Memory: TypeAlias = Buffer | NDArray[Any]  # an array must be C-contiguous

version: str

class UnsupportedError(ValueError): ...

def devices() -> list[Mapping[str, Any]]: ...
def parse(problem: str, /) -> tuple[str, str, tuple[int, ...]]:
    """The canonical text, the family, and y's sizes in memory order."""

def wisdom_folder() -> str | None: ...
def release_threads() -> None: ...
def address(array: NDArray[Any], /) -> int: ...
def relabel_bfloat16(capsule: object, /) -> bool:
    """If a DLPack capsule holds bfloat16, makes it say uint16."""

@final
class Device:
    def __new__(cls, name: str, threads: int, /) -> Device: ...
    def describe(self) -> Mapping[str, Any]: ...
    def attach_wisdom(self, folder: bytes, /) -> None: ...
    def save_wisdom(self) -> None: ...

@final
class Buffer:
    def __new__(cls, device: Device, size: int, /) -> Buffer: ...
    def write(self, source: NDArray[Any], /) -> None: ...
    def read(self, into: NDArray[Any], /) -> None: ...

@final
class Weights: ...

@final
class Plan:
    def __new__(cls, device: Device, problem: str, measure: bool, weights: Weights | None, /) -> Plan: ...
    def describe(self) -> tuple[str, str, bool, str]:
        """The solver, its configuration, whether it was tuned, and what was passed over."""

    def scratch_bytes(self) -> int: ...
    def launch(self, stream: int, weights: Weights | None, /, *lent: tuple[int, int]) -> None:
        """On a CUDA stream, given the address and size of y, x, the residual, w, the bias and the scratch."""

    def pack(self, w: Memory, bias: Memory | None, /) -> Weights: ...
    def run(
        self,
        y: Memory,
        x: Memory,
        residual: Memory | None,
        weights: Weights | None,
        w: Memory | None,
        bias: Memory | None,
        /,
    ) -> None: ...
