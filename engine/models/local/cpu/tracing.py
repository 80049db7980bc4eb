"""Write a kernel as Python. Running that Python once emits the kernel's LLVM code, as in Triton or JAX.

A Python loop is thus unrolled, and a Python `if` is decided while compiling. `Code.range` and `Code.when` are the
loop and the branch that happen when the kernel runs.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Union

from llvmlite import ir

FLOAT, INT8, INT16, INT32, INT64 = ir.FloatType(), ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
POINTER = ir.PointerType()
Operand = Union["Value", float]


class Value:
    """A number or a vector of them. A number that meets a vector is repeated in every lane."""

    def __init__(self, code: "Code", held: Any) -> None:
        self.code, self._held = code, held

    @property
    def llvm(self) -> Any:
        return self._held

    @property
    def lanes(self) -> int:
        return int(getattr(self.llvm.type, "count", 0))

    @property
    def element(self) -> Any:
        return getattr(self.llvm.type, "element", self.llvm.type)

    def __add__(self, other: Operand) -> "Value":
        return self._apply("fadd" if self.element == FLOAT else "add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._apply("fsub" if self.element == FLOAT else "sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._apply("fmul" if self.element == FLOAT else "mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self._apply("fdiv", other)

    def __rtruediv__(self, other: float) -> "Value":
        return self.code.constant(other, FLOAT) / self

    def __floordiv__(self, other: Operand) -> "Value":
        return self._apply("udiv", other)

    def __mod__(self, other: Operand) -> "Value":
        return self._apply("urem", other)

    def __and__(self, other: Operand) -> "Value":
        return self._apply("and_", other)

    def __lshift__(self, other: Operand) -> "Value":
        return self._apply("shl", other)

    def __lt__(self, other: Operand) -> "Value":
        return self._compare("<", other)

    def __gt__(self, other: Operand) -> "Value":
        return self._compare(">", other)

    def equals(self, other: Operand) -> "Value":
        return self._compare("==", other)

    def choose(self, if_true: "Value", if_false: Operand) -> "Value":
        return Value(self.code, self.code.builder.select(*if_true._alike(self, if_true, if_false)))

    def at_least(self, bound: Operand) -> "Value":
        """Like `at_most`, it lets a NaN through."""
        return (self < bound).choose(self._as_value(bound), self)

    def at_most(self, bound: Operand) -> "Value":
        return (self > bound).choose(self._as_value(bound), self)

    def plus_product(self, left: Operand, right: Operand) -> "Value":
        """Rounded once, on every processor."""
        return self._intrinsic("fma", self.llvm.type, *self._alike(left, right, self))

    def sqrt(self) -> "Value":
        return self._intrinsic("sqrt", self.llvm.type, self.llvm)

    def to(self, element: Any) -> "Value":
        """The same integers, as another type."""
        cast = "sitofp" if element == FLOAT else "sext" if element.width > self.element.width else "trunc"
        return Value(self.code, getattr(self.code.builder, cast)(self.llvm, _shaped(element, self.lanes)))

    def bits_as(self, element: Any, lanes: int | None = None) -> "Value":
        return Value(self.code, self.code.builder.bitcast(self.llvm, _shaped(element, lanes or self.lanes)))

    def any(self) -> "Value":
        return self._intrinsic("vector.reduce.or", self.element, self.llvm)

    def repeated(self, lanes: int) -> "Value":
        one = ir.Constant(_shaped(self.element, 1), ir.Undefined)
        return Value(self.code, self.code.builder.insert_element(one, self.llvm, INT32(0))).picked([0] * lanes)

    def picked(self, lanes: Sequence[int], then: "Value | None" = None) -> "Value":
        """Those lanes of this vector, followed by another."""
        order = ir.Constant(_shaped(INT32, len(lanes)), list(lanes))
        return Value(self.code, self.code.builder.shuffle_vector(self.llvm, (then or self).llvm, order))

    def folded(self, join: Any) -> "Value":
        """The lanes joined into one number, half with half."""
        if self.lanes == 1:
            return Value(self.code, self.code.builder.extract_element(self.llvm, INT32(0)))
        halves = self.picked(range(self.lanes // 2)), self.picked(range(self.lanes // 2, self.lanes))
        return Value.folded(join(*halves), join)

    def _as_value(self, operand: Operand) -> "Value":
        return operand if isinstance(operand, Value) else self.code.constant(operand, self.element)

    def _alike(self, *operands: Operand) -> list[Any]:
        values = list(map(self._as_value, operands))
        lanes = max(value.lanes for value in values)
        return [(value if value.lanes == lanes else value.repeated(lanes)).llvm for value in values]

    def _apply(self, instruction: str, other: Operand) -> "Value":
        return Value(self.code, getattr(self.code.builder, instruction)(*self._alike(self, other)))

    def _compare(self, sign: str, other: Operand) -> "Value":
        compare = self.code.builder.fcmp_ordered if self.element == FLOAT else self.code.builder.icmp_signed
        return Value(self.code, compare(sign, *self._alike(self, other)))

    def _intrinsic(self, name: str, result: Any, *operands: Any) -> "Value":
        suffix = f"v{self.lanes}" * bool(self.lanes) + self.element.intrinsic_name
        return self.code.call(f"llvm.{name}.{suffix}", result, *operands)


class Variable(Value):
    """A value that changes from one turn of a loop to the next. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        super().__init__(first.code, first.code.on_stack(first.llvm.type))
        self.set(first)

    @property
    def llvm(self) -> Any:
        return self.code.builder.load(self._held)

    @property
    def lanes(self) -> int:
        return int(getattr(self._held.allocated_type, "count", 0))

    @property
    def element(self) -> Any:
        return getattr(self._held.allocated_type, "element", self._held.allocated_type)

    def set(self, value: Value) -> None:
        self.code.builder.store(value.llvm, self._held)


class Array:
    """Numbers in memory. Adding to it moves its start, as with a pointer in C."""

    def __init__(self, address: Value, element: Any) -> None:
        self._code, self.element = address.code, element
        is_integer = address.llvm.type == INT64
        self.pointer = self._code.builder.inttoptr(address.llvm, POINTER) if is_integer else address.llvm

    def __add__(self, offset: Value | int) -> "Array":
        index = offset.llvm if isinstance(offset, Value) else INT64(offset)
        moved = self._code.builder.gep(self.pointer, [index], source_etype=self.element)
        return Array(Value(self._code, moved), self.element)

    def __getitem__(self, index: Value | int) -> Value:
        return self.vector(index, 0)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        """A vector fills as many places as it has lanes."""
        self._code.builder.store(value.llvm, (self + index).pointer, align=1)

    def vector(self, index: Value | int, lanes: int) -> Value:
        shape = _shaped(self.element, lanes)
        return Value(self._code, self._code.builder.load((self + index).pointer, typ=shape, align=1))

    def of(self, element: Any) -> "Array":
        return Array(Value(self._code, self.pointer), element)

    def prefetch(self, index: Value | int) -> None:
        to_read, keep_near, is_data = INT32(0), INT32(3), INT32(1)
        self._code.call("llvm.prefetch.p0", ir.VoidType(), (self + index).pointer, to_read, keep_near, is_data)


class Code:
    """The body of a kernel, which every thread runs. `rows` is how many rows the pass has."""

    def __init__(self, function: Any) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._variables = self.builder.block
        self.builder.position_at_end(function.append_basic_block())
        self.rows, self.thread, self.threads = (Value(self, argument) for argument in function.args[1:])

    def finish(self) -> None:
        self.builder.ret_void()
        ir.IRBuilder(self._variables).branch(self.builder.function.blocks[1])

    def constant(self, number: float, element: Any = INT64) -> Value:
        return Value(self, element(number))

    def zeros(self, lanes: int, element: Any = FLOAT) -> Variable:
        return Variable(self.constant(0, element).repeated(lanes))

    def on_stack(self, shape: Any) -> Any:
        return ir.IRBuilder(self._variables).alloca(shape)

    def array(self, count: int, element: Any = FLOAT) -> Array:
        """A small one, of this thread's own."""
        room = self.on_stack(ir.ArrayType(element, count))
        room.align = 64
        return Array(Value(self, self.builder.ptrtoint(room, INT64)), element)

    def range(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """A loop. Python goes through its body once, and must not leave it early."""
        index = Variable(start if isinstance(start, Value) else self.constant(start))
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch((index < stop).llvm, body, after)
        self.builder.position_at_end(body)
        yield Value(self, index.llvm)
        index.set(index + step)
        self.builder.cbranch((index < stop).llvm, body, after)
        self.builder.position_at_end(after)

    def share(self, count: Value) -> Iterator[Value]:
        """A loop over this thread's part of `count` items."""
        return self.range(count * self.thread // self.threads, count * (self.thread + 1) // self.threads)

    def when(self, condition: Value) -> AbstractContextManager[None]:
        branch: AbstractContextManager[None] = self.builder.if_then(condition.llvm)
        return branch

    def call(self, name: str, result: Any, *operands: Any) -> Value:
        module, signature = self.builder.module, ir.FunctionType(result, [operand.type for operand in operands])
        return Value(
            self, self.builder.call(module.globals.get(name) or ir.Function(module, signature, name), operands)
        )


def _shaped(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes else element
