"""Compiles CUDA source to machine code. This needs NVRTC, but no driver and no GPU."""

from typing import NamedTuple

from cupy.cuda import nvrtc

# CuPy's own compile path appends -ftz=true, and fused multiply-adds round differently from a CPU.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--ptxas-options=-v")


class Binary(NamedTuple):
    """Compiled code, and the compiler's report of its registers and memory."""

    image: bytes
    log: str


def version() -> tuple[int, int]:
    return nvrtc.getVersion()


def require_target(capability: int) -> None:
    """Raise a RuntimeError that gives the cure, unless NVRTC can compile for this card."""
    try:
        oldest = min(nvrtc.getSupportedArchs())
    except (RuntimeError, OSError) as error:
        raise RuntimeError(
            f"NVRTC cannot be loaded ({error}). Install gpuens's cuda12 or cuda13 extra"
        ) from error
    if capability < oldest:
        raise RuntimeError(
            f"NVRTC {version()[0]} cannot compile for a card as old as sm_{capability}. gpuens's "
            "cuda12 extra serves cards from sm_50, and cuda13 from sm_75"
        )


def compile_source(source: str, capability: int) -> Binary:
    """Compile for a GPU of this `capability`, which is 90 for sm_90.

    A GPU that NVRTC does not know gets PTX for its driver.
    """
    known = max(each for each in nvrtc.getSupportedArchs() if each <= capability)
    native = known == capability
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch={'sm' if native else 'compute'}_{known}", *OPTIONS])
        image = nvrtc.getCUBIN(program) if native else nvrtc.getPTX(program)
        return Binary(image, nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
