"""Python callables and ctypes callbacks as function pointers.

C code may keep such a pointer for as long as it likes, so the machine code behind it is never
freed. It holds its callable weakly, and a call that comes too late is an error and no crash.
"""

import collections
import ctypes
import functools
import gc
import inspect
import threading
import traceback
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from handrail import _native
from handrail._types.model import CType
from handrail.errors import ArgumentError

_RESTING = 4096
"""How many later callables of its type must be gone before a pointer serves another."""
_NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
    **{
        f"{sign}int{bits}": getattr(ctypes, f"c_{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}
_FunctionPointer: Any = ctypes._CFuncPtr  # type: ignore[attr-defined, unused-ignore]

_failures: dict[threading.Thread, BaseException] = {}
"""The exception that each thread's call is to raise."""
_thunks: dict[Hashable, "_Thunk"] = {}
_idle: dict[Hashable, collections.deque["_Thunk"]] = collections.defaultdict(collections.deque)
_latest: dict[tuple[str, str], Any] = {}
"""What each parameter of each function was last given, which a setter keeps."""


class _Thunk:
    """A C function that calls whichever callable it serves."""

    def __init__(self, prototype: Any, function: CType | None) -> None:
        self._function = function
        """None if ctypes does the conversions."""
        self._nothing = 0 if prototype._restype_ else None
        self._code = prototype(self._run)
        self.address = _address(self._code)
        self.callable: Callable[[], Any] = lambda: None
        self.name, self.owner = "", threading.current_thread()
        self._result: _native.Cell | None = None

    def _run(self, *values: Any) -> Any:
        thread = threading.current_thread() if _native.in_host_call() else self.owner
        if thread in _failures:
            return self._nothing
        try:
            return self._call(values)
        except BaseException as error:
            if not thread.is_alive():
                traceback.print_exception(error)
            elif _failures.setdefault(thread, error) is error:
                _native.count_callback_failures(1)
            return self._nothing

    def _call(self, values: tuple[Any, ...]) -> Any:
        target = self.callable()
        if target is None:
            raise ArgumentError(
                f"It called {self.name}, which Python has freed since. Keep a reference to a "
                "callable for as long as C code may call it."
            )
        if self._function is None:
            restype = type(self._code)._restype_
            result = _python_function(target)(*values)
            return restype and restype(result).value
        returned, *parameters = self._function.prototype
        result = target(*map(_argument, parameters, values))
        if returned.kind == "void":
            return None
        cell = self._result = _native.Cell(returned)  # It keeps alive what it points to.
        cell._store(returned, 0, f"The result of {self.name}", result)
        return cell.value if returned.kind == "number" else cell._pointer()


def _argument(ctype: CType, value: Any) -> Any:
    return value if ctype.kind == "number" else _native.pointer_value(ctype, value or 0)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _python_function(callback: Any) -> Any:
    """What a ctypes callback calls; None for a pointer to native code."""
    kept = (callback._objects or {}).values()
    thunks = [each for each in kept if type(each).__name__ == "CThunkObject"]
    found = gc.get_referents(*thunks)
    return next((each for each in found if callable(each) and not isinstance(each, type)), None)


@functools.cache
def _prototype(function: CType) -> Any:
    def declared(ctype: CType) -> Any:
        if ctype.kind in ("pointer", "reference", "stream"):
            return ctypes.c_void_p
        if ctype.kind == "void" or (ctype.kind == "number" and ctype.dtype in _NUMBERS):
            return _NUMBERS.get(ctype.dtype)
        raise KeyError(ctype.spelling)

    return ctypes.CFUNCTYPE(*map(declared, function.prototype))


def _serving(value: Any, prototype: Any, function: CType | None, name: str) -> int:
    is_method = inspect.ismethod(value)
    kind = (prototype, function)
    key = (kind, (id(value.__self__), id(value.__func__)) if is_method else id(value))
    if (thunk := _thunks.get(key)) is None:
        idle, serving = _idle[kind], _thunks  # At exit, `rest` may outlive this module.
        made = idle.popleft() if len(idle) > _RESTING else _Thunk(prototype, function)

        def rest(_: object) -> None:
            idle.append(made)
            serving.pop(key, None)

        try:
            made.callable = (weakref.WeakMethod if is_method else weakref.ref)(value, rest)
        except TypeError:
            made.callable = lambda: value
        thunk = _thunks[key] = made
    thunk.name, thunk.owner = name, threading.current_thread()
    return thunk.address


def _check_ctypes(callback: Any, pointer: CType, function: CType, name: str) -> None:
    from handrail._diagnose.audit.layouts import compare

    given, (returned, *parameters) = callback.argtypes, function.prototype
    if given is None:  # A library's function, of which nothing is declared.
        return
    problems = [f"it takes {len(given)} arguments"] * (len(given) != len(parameters))
    for at, (declared, ctype) in enumerate(zip(given, parameters, strict=False), 1):
        problems += (
            [f"argument {at}: {found.reason}"] if (found := compare(declared, ctype)) else []
        )
    if returned.kind != "void" and callback.restype is None:
        problems.append("it returns nothing")
    elif returned.kind != "void" and (found := compare(callback.restype, returned)):
        problems.append(f"the result: {found.reason}")
    if problems:
        raise ArgumentError(
            f"{name} does not match {pointer.spelling}, which points to {function.spelling} "
            f"({problems[0]}). Correct its CFUNCTYPE, or pass the Python function itself."
        )


def _native_function(value: Any, function: CType, name: str) -> int:
    wanted = [each.identity for each in function.prototype]
    for overload in value._overloads.listed:
        signature = overload.signature
        types = (signature.result, *(each.type for each in signature.parameters))
        if overload.address and [each.identity for each in types] == wanted:
            return int(overload.address)
    raise ArgumentError(
        f"{name} is {value!r}, but it must be a host function of the type {function.spelling}. "
        "Pass such a one, or a Python function that calls it."
    )


def _check_count(value: Any, function: CType, name: str) -> None:
    try:
        inspect.signature(value).bind(*function.prototype[1:])
    except ValueError:  # It is built in, and does not say.
        return
    except TypeError:
        raise ArgumentError(
            f"{name} must take {len(function.prototype) - 1} arguments, as {function.spelling} "
            "does. Correct its parameters."
        ) from None


def function_pointer(value: Any, pointer: CType, callee: str, name: str) -> int:
    """The address at which C code can call `value`, for the parameter or field `name`."""
    function = pointer.target
    if not function or not function.prototype:
        raise ArgumentError(
            f"{name} is a function, but its type is {pointer.spelling}, which is no pointer to a "
            "function with known parameters. Pass a cell of that type, or hr.address(n)."
        )
    if isinstance(value, _native.Function):
        return _native_function(value, function, name)
    label = f"the {name} of {callee}" if callee else f"the callable in a cell's {name}"
    if isinstance(value, _FunctionPointer):
        _check_ctypes(value, pointer, function, name)
        is_native = _python_function(value) is None
        address = _address(value) if is_native else _serving(value, type(value), None, label)
    else:
        _check_count(value, function, name)
        try:
            prototype = _prototype(function)
        except KeyError as error:
            raise ArgumentError(
                f"{name} is a Python function, which cannot take or return a {error.args[0]} by "
                "value. Pass a ctypes callback, or a function of a module."
            ) from None
        address = _serving(value, prototype, function, label)
    if callee:
        _latest[callee, name] = value
    return address


def take_failure() -> BaseException | None:
    """What a callback has raised during this thread's call."""
    error = _failures.pop(threading.current_thread(), None)
    if error is not None:
        _native.count_callback_failures(-1)
    return error
