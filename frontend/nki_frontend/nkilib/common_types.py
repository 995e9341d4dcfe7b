"""The options that kernels dispatch on."""

from enum import Enum

__all__ = [
    "ActFnType",
    "ExpertAffinityScaleMode",
    "GateUpDim",
    "NormType",
    "QKVOutputLayout",
    "QKVWeightLayout",
    "QuantizationType",
    "RouterActFnType",
]


class QKVOutputLayout(Enum):
    """The order of a QKV projection's axes: Batch, Sequence, Number of heads, d for one head."""

    BSD = 0
    """All heads lie side by side in the last axis."""
    NBSd = 1
    NBdS = 2


class NormType(Enum):
    NO_NORM = 0
    RMS_NORM = 1
    LAYER_NORM = 2
    RMS_NORM_SKIP_GAMMA = 3


class ActFnType(Enum):
    SiLU = 0
    GELU = 1
    GELU_Tanh_Approx = 2
    Swish = 3
    """`x * sigmoid(1.702 * x)`."""


class RouterActFnType(Enum):
    SIGMOID = 0
    SOFTMAX = 1

    def __str__(self) -> str:
        return self.name.lower()


class ExpertAffinityScaleMode(Enum):
    """Whether an expert's affinity scales its input or its output."""

    NO_SCALE = 0
    POST_SCALE = 1
    PRE_SCALE = 2
    PRE_SCALE_DELAYED = 3


class QuantizationType(Enum):
    NONE = 0
    STATIC = 1
    ROW = 2
    MX = 3
    STATIC_MX = 4
    ROW_MX = 5


class QKVWeightLayout(Enum):
    CONTIGUOUS = 0
    """Not packed."""
    MX_CONTIGUOUS = 1
    """Each element packs four neighbouring rows."""
    MX_INTERLEAVED = 2
    """Packed after the rows are put in the order that a transposing DMA needs."""


class GateUpDim(Enum):
    """Which half of a fused gate and up weight."""

    GATE = 0
    UP = 1
