"""The kernels of a node that watches, as the module that is its ScanKernel."""

from collections.abc import Callable

from specinf_tools.compiler.assembler import Assembler
from specinf_tools.compiler.mpy import compile_sources
from specinf_tools.compiler.operands import R0, R12
from specinf_tools.compiler.packaging import native_function
from specinf_tools.compiler.program import ADDRESS_BYTES
from specinf_tools.compiler.scan.background import compare_kernel, learn_kernel, mark_kernel
from specinf_tools.compiler.scan.cells import attach_kernel, load_scratch
from specinf_tools.compiler.scan.crop import crop_kernel
from specinf_tools.compiler.scan.regions import find_kernel

MODULE = "specinf_scanner"
# Each call's generator, and the number of its arguments.
KERNELS: dict[str, tuple[Callable[[], bytes], int]] = {
    "compare": (compare_kernel, 2),
    "find": (find_kernel, 3),
    "mark": (mark_kernel, 3),
    "learn": (learn_kernel, 2),
    "crop": (crop_kernel, 4),
}

# The model's module sets `arena`.
_ATTACH = """\
def attach(memory):
    _attach(memory, arena)
"""


def scanner_files(image: bytes) -> tuple[dict[str, bytes], bytes]:
    """The module by its path on a node, and the model's image with the kernels after it, to stay in flash."""
    functions = [native_function("_attach", attach_kernel(), 2), _ATTACH]
    for name, (kernel, arguments) in KERNELS.items():
        image += bytes(-len(image) % 4)
        functions.append(native_function(name, _branch_to(len(image)), arguments))
        image += kernel()
    return compile_sources({f"{MODULE}.py": "\n".join(functions)}), image


def _branch_to(offset: int) -> bytes:
    """Each call takes the memory first. That leads to the arena, whose head is the image's address."""
    asm = Assembler()
    load_scratch(asm, R0, R12)
    asm.ldr(R12, R12[-ADDRESS_BYTES])
    asm.add(R12, R12, offset + 1)  # odd, as addresses of Thumb code are
    asm.bx(R12)
    return asm.assemble()
