"""C programs build against what `cmake --install` gives."""

import os
import re
import shlex
import shutil

import pytest

import driver
import handrail as hr
from environments import UNOPTIMISED, named, program, run

EXAMPLE = driver.ROOT / "examples" / "c"
PRINTED = {
    "operators": (
        rf"handrail {hr.__version__}\nmatmul: 3\ngemm: 11 23 23 51\nix: 40 80 40\n"
        r"HR_ERROR_ARGUMENT: .*\(2, 3\).*\n"
    ),
    "example": "321 654\n",
}


@pytest.fixture(scope="module")
def prefix(new_folder):
    """Moved after it was installed, and with its build folder gone."""
    folder, cmake = new_folder(), program("cmake")
    run(cmake, "-S", driver.ROOT, "-B", folder / "build", UNOPTIMISED)
    run(cmake, "--build", folder / "build", "--parallel", str(os.cpu_count()))
    run(cmake, "--install", folder / "build", "--prefix", folder / "first")
    shutil.rmtree(folder / "build")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    [library] = prefix.rglob("libhandrail.so")
    return library.parent


@pytest.fixture(params=PRINTED)
def source(request, tmp_path):
    """A C file with a CMakeLists.txt beside it: that of examples/, or that of the manual."""
    if request.param == "operators":
        return EXAMPLE / "operators.c"
    page = (driver.ROOT / "docs" / "c-api.md").read_text()
    for name, language in (("example.c", "c"), ("CMakeLists.txt", "cmake")):
        [code] = re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
        (tmp_path / name).write_text(code)
    return tmp_path / "example.c"


def test_the_files(prefix, libraries):
    lib = libraries.relative_to(prefix)
    assert {str(each.relative_to(prefix)) for each in prefix.rglob("*") if each.is_file()} == {
        "include/handrail.h",
        "share/doc/handrail/LICENSE",
        *(f"{lib}/libhandrail.so{version}" for version in ("", ".0", f".{hr.__version__}")),
        *(f"{lib}/libhandrail_{name}.so" for name in ("blas", "xt")),
        *(f"{lib}/cmake/handrail/handrailConfig{x}.cmake" for x in ("", "-release", "Version")),
        f"{lib}/pkgconfig/handrail.pc",
    }


def test_with_pkg_config(source, libraries, tmp_path):
    query = [program("pkg-config"), "--cflags", "--libs", f"handrail = {hr.__version__}"]
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=libraries / "pkgconfig").stdout)
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("cc", *strict, source, *flags, f"-Wl,-rpath,{libraries}", "-o", tmp_path / "program")
    assert re.fullmatch(PRINTED[source.stem], run(tmp_path / "program").stdout)
    assert "[libhandrail.so.0]" in run("readelf", "--dynamic", tmp_path / "program").stdout


def test_with_cmake(source, prefix, tmp_path):
    run("cmake", "-S", source.parent, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "out")
    assert re.fullmatch(PRINTED[source.stem], run(tmp_path / "out" / source.stem).stdout)


def test_from_cxx(prefix, libraries, tmp_path):
    source = tmp_path / "main.cpp"
    source.write_text(
        "#include <handrail.h>\n#include <cstdio>\nint main() { puts(hr_version()); }"
    )
    flags = [f"-I{prefix}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lhandrail"]
    run(program("c++"), "-std=c++11", "-pedantic", "-Werror", source, *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout.strip() == hr.__version__


def test_the_drop_ins_are_cmake_targets(prefix, libraries, tmp_path):
    shutil.copy(driver.ROOT / "bench" / "unchanged" / "gemm.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(gemm LANGUAGES C)
        find_package(handrail REQUIRED)
        add_executable(gemm gemm.c)
        target_compile_definitions(gemm PRIVATE USE_BLAS)
        target_link_libraries(gemm PRIVATE handrail::blas handrail::xt)
    """)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "out")
    log = run(tmp_path / "out" / "gemm", "50", LD_DEBUG="libs").stderr  # It checks its own result.
    assert f"calling init: {libraries}/libhandrail.so.0" in log


def test_the_wheel_prefers_its_own_library(installed, libraries):
    files = installed.main_job(LD_LIBRARY_PATH=libraries)
    assert named(files, "libhandrail.") == {installed.site / "handrail" / "libhandrail.so.0"}


def test_the_wheel_shares_a_library_that_is_already_loaded(installed, libraries):
    files = installed.main_job(LD_PRELOAD=libraries / "libhandrail_blas.so")
    assert named(files, "libhandrail.") == {(libraries / "libhandrail.so").resolve()}


def test_the_wheel_refuses_the_library_of_another_release(installed, libraries, tmp_path):
    content, version = (libraries / "libhandrail.so").read_bytes(), hr.__version__.encode()
    other = tmp_path / "libhandrail.so.0"
    other.write_bytes(content.replace(b"PRIVATE_" + version, b"PRIVATE_" + b"9" * len(version)))
    failed = installed.run(
        installed.python, "-c", "import handrail", LD_PRELOAD=other, statuses=(1,)
    )
    assert "ImportError" in failed.stderr and "another release's libhandrail" in failed.stderr
