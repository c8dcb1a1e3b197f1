"""The exceptions. All derive from `Error`."""


class Error(Exception):
    """The base of everything that handrail raises."""


class ArgumentError(Error, TypeError, ValueError):
    """A call was refused for its arguments, before anything was written."""


class CompileError(Error):
    """Source code did not compile. The message fits a screen, and `output` has it in full."""

    output: str = ""


class LibraryError(Error):
    """A library returned a failing status."""


class DeviceError(Error):
    """The CUDA driver reported a failure."""


class NoDeviceError(DeviceError):
    """The GPU, or a library that it needs, is missing."""


class OutOfMemoryError(Error, MemoryError):
    """Memory is exhausted."""


class DeviceMemoryError(OutOfMemoryError, DeviceError):
    """GPU memory is exhausted."""


class MemoryFault(Error):
    """An access that would have been a segfault."""


class AbortError(Error):
    """Native code tried to end the process: by exit, abort, an assertion or a division by zero."""


class BoundsError(Error, IndexError):
    """An access outside an array."""


class RaceError(Error):
    """Threads of a kernel raced, or missed a barrier."""


class CompileWarning(UserWarning):
    """A compiler warned about the user's code, which compiled all the same."""
