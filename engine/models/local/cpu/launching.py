"""Compile kernels, and run a list of them on torch's own threads in one call from Python."""

import ctypes
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import llvmlite.binding as llvm
import torch
from llvmlite import ir
from torch import Tensor

from engine.models.local.cpu.tracing import FLOAT, INT8, INT16, INT32, INT64, POINTER, Array, Code, Value

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
"""How many float32 numbers a register holds."""
TILE_ROWS, TILE_COLUMNS = 6, 2 * LANES
"""A tile of sums takes 12 registers, which leaves AVX2 just enough for what it multiplies."""
CACHE_LINE = 64

_ELEMENTS = {torch.float32: FLOAT, torch.int8: INT8, torch.int16: INT16, torch.int32: INT32, torch.int64: INT64}
# Its arguments, and then the rows of the pass, the thread and the number of threads.
_KERNEL = ir.FunctionType(ir.VoidType(), [POINTER, INT64, INT64, INT64])
_OPENMP = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")


@cache
def has_kernels() -> bool:
    """Whether this is Linux on an x86 processor with AVX2, under a torch whose threads are OpenMP's."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and sys.platform == "linux" and all(hasattr(_torch_library(), name) for name in _OPENMP)


@dataclass(frozen=True)
class Launch:
    """A compiled kernel with its arguments, which it keeps alive."""

    address: int
    arguments: Sequence[Tensor | int]


class Kernel:
    """A decorator. Calling the result gives a `Launch`.

    Positional arguments are contiguous tensors and integers. Keywords are constants, and each set is compiled apart.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self._body, self._compiled = body, cache(self._compile)

    def __call__(self, *arguments: Tensor | int, **constants: Hashable) -> Launch:
        dtypes = tuple(one.dtype if isinstance(one, Tensor) else None for one in arguments)
        return Launch(self._compiled(dtypes, **constants), arguments)

    def _compile(self, dtypes: Sequence[torch.dtype | None], **constants: Hashable) -> int:
        function = ir.Function(ir.Module(), _KERNEL, self._body.__name__)
        code = Code(function)
        given = Array(Value(code, function.args[0]), INT64)
        arguments = [Array(given[at], _ELEMENTS[dtype]) if dtype else given[at] for at, dtype in enumerate(dtypes)]
        self._body(code, *arguments, **constants)
        code.finish()
        return _machine_code(function)


class Program:
    """Launches that run one after another, as a CUDA graph's do. It can run again, on any number of rows."""

    def __init__(self, *launches: Launch) -> None:
        self._launches = launches
        records = [
            (len(launch.arguments), launch.address, *(_as_integer(one) for one in launch.arguments))
            for launch in launches
        ]
        numbers = [0, len(launches), *chain(*records)]
        self._table = (ctypes.c_int64 * len(numbers))(*numbers)

    def run(self, rows: int) -> None:
        self._table[0] = rows
        _torch_library().GOMP_parallel(_interpreter(), self._table, torch.get_num_threads(), 0)


def _as_integer(argument: Tensor | int) -> int:
    if isinstance(argument, int):
        return argument
    assert argument.is_contiguous()
    return argument.data_ptr()


@cache
def _interpreter() -> ctypes.c_void_p:
    """What each thread does with a `Program`'s table. OpenMP passes it only the first of a kernel's arguments."""
    for name in _OPENMP:
        llvm.add_symbol(name, ctypes.cast(getattr(_torch_library(), name), ctypes.c_void_p).value)
    function = ir.Function(ir.Module(), _KERNEL, "interpret")
    code = Code(function)
    table, place = Array(Value(code, function.args[0]), INT64), code.array(1, INT64)
    team = [code.call(name, INT32).to(INT64).llvm for name in ("omp_get_thread_num", "omp_get_num_threads")]
    place[0] = code.constant(2)
    for _ in code.range(0, table[1]):
        record = table + place[0]
        kernel = code.builder.inttoptr(record[1].llvm, _KERNEL.as_pointer())
        code.builder.call(kernel, [(record + 2).pointer, table[0].llvm, *team])
        code.call("GOMP_barrier", ir.VoidType())
        place[0] += record[0] + 2
    code.finish()
    return ctypes.c_void_p(_machine_code(function))


_engines: list[Any] = []


def _machine_code(function: Any) -> int:
    """Kernels are written in vectors already, so LLVM only has to put their variables in registers."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(str(function.module))
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    # The code lives as long as its engine.
    _engines.append(llvm.create_mcjit_compiler(module, machine))
    return int(_engines[-1].get_function_address(function.name))


@cache
def _torch_library() -> ctypes.CDLL:
    """Symbols are looked up in what it links to as well. A second pool of threads would fight torch's for the cores."""
    return ctypes.CDLL(torch._C.__file__)
