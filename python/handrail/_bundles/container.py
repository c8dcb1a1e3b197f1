"""The file of a bundle: a ZIP archive, whose comment holds the format's number and a checksum."""

import io
import struct
from collections.abc import Mapping

from handrail._compile.source.stamps import digest
from handrail.errors import CompileError

FORMAT = 1
"""Raise it with any change to what a bundle holds or counts on, and go on reading the others."""

# These stay as they are in every format, so that any release can tell damage from a later one.
_SEAL = b"handrail bundle %04d sha256 "
_SEAL_SIZE, _DIGEST_SIZE = 92, 64
_MEMBER_MARK = b"PK\3\4"
_MEMBER_HEAD = struct.Struct("<22xIHH")
_MOST_BYTES = (1 << 31) - 1  # A larger member has its size elsewhere.


def packed(members: Mapping[str, bytes], number: int = FORMAT) -> bytes:
    import zipfile

    if sum(map(len, members.values())) > _MOST_BYTES:
        raise CompileError("A bundle holds up to 2 GiB. Name fewer GPUs, or split the files.")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = (_SEAL % number).ljust(_SEAL_SIZE)
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    sealed = file.getvalue()[:-_DIGEST_SIZE]
    return sealed + digest(sealed).hex().encode()


def unpacked(content: bytes, path: str) -> dict[str, memoryview]:
    """zipfile would take longer to import than this takes, and would check every byte again."""
    _check(content, path)
    members, at, whole = {}, 0, memoryview(content)
    while content.startswith(_MEMBER_MARK, at):
        size, name_size, extra_size = _MEMBER_HEAD.unpack_from(content, at)
        at += _MEMBER_HEAD.size
        start = at + name_size + extra_size
        members[content[at : at + name_size].decode()] = whole[start : start + size]
        at = start + size
    return members


def damaged(path: str, how: str) -> CompileError:
    return CompileError(f"{path} is damaged: {how}. Copy or build it again.")


def _check(content: bytes, path: str) -> None:
    seal = content[-_SEAL_SIZE:-_DIGEST_SIZE]
    digits = seal.removeprefix(_SEAL.partition(b"%")[0])[:4]
    is_sealed = digits.isdigit() and seal == _SEAL % int(digits)
    if not is_sealed and content.startswith(_MEMBER_MARK):
        raise damaged(path, "its end is missing or has changed")
    if content.startswith(b"version https://git-lfs"):
        raise CompileError(f"{path} is only a Git LFS pointer. Fetch it with `git lfs pull`.")
    if not is_sealed:
        raise CompileError(f"{path} is not a bundle. Make one with `handrail build`.")
    if digest(memoryview(content)[:-_DIGEST_SIZE]).hex().encode() != content[-_DIGEST_SIZE:]:
        raise damaged(path, "its checksum does not match")
    if int(digits) > FORMAT:
        raise CompileError(
            f"{path} is from a newer handrail: it has format {int(digits)}, and this release "
            f"reads up to {FORMAT}. Upgrade handrail, or build it again with this one."
        )
