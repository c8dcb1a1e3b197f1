"""What another process needs to load a module again. It is plain data, as users may store it."""

from typing import Any

from handrail._compile import devices
from handrail._compile.products import Build
from handrail._compile.request import Request, Source, architectures_for
from handrail.errors import CompileError

Origin = dict[str, Any]
_PLAIN = ("include_dirs", "flags", "libraries", "folder", "cxx_flags", "bounds")
_OF_EXTENSIONS = ("extension", "bindings_only")


def of_sources(request: Request, build: Build, arch: object, device: object) -> Origin:
    """`arch` and `device` are the caller's, since another machine may have other GPUs."""
    return {
        "token": build.token,
        "sources": [(x.path, x.folder, x.text, x.language) for x in request.sources],
        "headers": dict(build.headers),
        "arch": request.architectures if arch else (),
        "device": devices.choice_of(device),
        **{name: getattr(request, name) for name in (*_PLAIN, *_OF_EXTENSIONS)},
    }


def of_bundle(content: bytes, path: str, build: Build, device: object) -> Origin:
    choice = devices.choice_of(device)
    return {"token": build.token, "bundle": content, "path": path, "device": choice}


def rebuilt(origin: Origin) -> tuple[Request, Build]:
    if "bundle" in origin:
        from handrail._call.load import bundles

        return bundles.prepare(origin["bundle"], origin["path"], origin["device"], None)
    from handrail._compile import cache

    sources = tuple(Source(*each) for each in origin["sources"])
    has_cuda = any(each.language == "cuda" for each in sources)
    place = devices.place(origin["device"], has_cuda, may_start_cuda=not origin["arch"])
    request = Request(
        sources=sources,
        architectures=architectures_for(origin["arch"], place.on_cpu) if has_cuda else (),
        **{name: origin[name] for name in (*_PLAIN, *_OF_EXTENSIONS)},
        **place._asdict(),
    )
    try:
        build = cache.build(request)
    except CompileError:
        _check_headers(origin)
        raise
    if build.token != origin["token"]:
        _check_headers(origin)
    if build.obstacle:
        raise CompileError(build.obstacle)
    return request, build


def _check_headers(origin: Origin) -> None:
    """Otherwise this process would run other code than the one that pickled it."""
    from handrail._compile.source import stamps

    for path, digest in origin["headers"].items():
        if (found := stamps.of_content(path)) != digest:
            how = "has changed since the module was loaded" if found else "is missing here"
            raise CompileError(
                f"A pickled module needs {path}, which {how}. Load the module again, or send a "
                "bundle from `handrail build`, which needs no files."
            ) from None
