"""Seeded random kernels, and checks that the compiler keeps their meaning.

case = random_kernel(7, ALL_FEATURES & ~Feature.PINS)
program = case.kernel.trace(*case.inputs())
print(case)  # its source
"""

from random_kernels.chains import random_chain
from random_kernels.classic import random_classic_kernel
from random_kernels.features import ALL_FEATURES, NO_FEATURES, Feature
from random_kernels.generator import RandomKernel, random_kernel
from random_kernels.long_loops import random_long_loops
from random_kernels.nests import random_nest
from random_kernels.products import random_product
from random_kernels.tiled import random_draft

__all__ = [
    "ALL_FEATURES",
    "NO_FEATURES",
    "Feature",
    "RandomKernel",
    "random_chain",
    "random_classic_kernel",
    "random_draft",
    "random_kernel",
    "random_long_loops",
    "random_nest",
    "random_product",
]
