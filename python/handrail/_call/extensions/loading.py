"""Loads a build that has the light headers, and lets it bind and register its functions."""

from types import ModuleType

from handrail._call import opening
from handrail._call.extensions import binding, values
from handrail._call.extensions.overloads import Disguise
from handrail._call.load.program import Program, load_programs
from handrail._compile.products import Build
from handrail._compile.request import Request

_START = "hr_extension_start"


def open_program(request: Request, build: Build) -> Program:
    values.prepare()  # Static constructors may make tensors.
    (program,) = load_programs(request, build)
    assert program.library
    if program.library._handle not in values.libraries:
        values.libraries.append(program.library._handle)
    return program


def path_of(program: Program) -> str:
    assert program.library
    return program.library._name


def start(
    name: str, program: Program, *, importable: bool, kernels: Program | None = None
) -> ModuleType | None:
    """None if the code binds and registers nothing. `kernels` has those that it launches."""
    assert program.library
    if not hasattr(program.library, _START):
        return None
    address, named = (
        opening.address_in(program.library, _START),
        dict(program.binary.parameter_names),
    )
    owner, disguise = kernels or program, Disguise.NEVER
    if owner.binary.cpu_libraries:
        disguise = Disguise.IF_REFUSED if owner.binary.lacks_gpu else Disguise.ALWAYS
    module = binding.start(
        name,
        address,
        owner,
        lambda at: named.get(at - address),
        importable=importable,
        disguise=disguise,
    )
    module.__file__ = path_of(program)
    return module
