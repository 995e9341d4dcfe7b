"""What a random kernel may contain."""

from enum import Flag, auto


class Feature(Flag):
    """With none of these, a kernel is flat loops of float32 loads, arithmetic and stores."""

    NESTED_LOOPS = auto()
    TRIANGULAR_LOOPS = auto()
    RAGGED_LOOPS = auto()
    RUN_TIME_LOOPS = auto()
    """`dynamic_range`, `fori_loop`, `while_loop` and `while_scope`."""
    PYTHON_CONDITIONS = auto()
    PREDICATES = auto()
    """`if_scope` on loop indices."""
    RUN_TIME_CONDITIONS = auto()
    STRIDED_VIEWS = auto()
    """Steps, `ap` and `reshape`."""
    REINTERPRETED_VIEWS = auto()
    PARTITION_BANDS = auto()
    RUN_TIME_OFFSETS = auto()
    GATHERS = auto()
    MASKS = auto()
    PINS = auto()
    CARRIED_VALUES = auto()
    """Tiles that are updated in place, and names that a loop rebinds."""
    TILE_LISTS = auto()
    UPDATED_INPUTS = auto()
    ALIASED_ARGUMENTS = auto()
    """Two updated inputs that are one array, or that overlap in part."""
    HBM_SCRATCH = auto()
    MATMULS = auto()
    ALL_INSTRUCTIONS = auto()
    NARROW_DTYPES = auto()
    REDUCTION_REGISTERS = auto()
    UNDEFINED_VALUES = auto()
    """Tiles that are read though they are partly written, or not at all."""
    STAGES = auto()
    AUTO_PIPELINE = auto()
    MULTI_BUFFER = auto()
    NO_REORDER = auto()
    ALLOCATION_SCOPES = auto()
    SBUF_PRESSURE = auto()
    PSUM_PRESSURE = auto()
    SPECIAL_INSTRUCTIONS = auto()
    """Scans, searches, shuffles and the like, which need tiles of their own shapes."""
    RANDOM_NUMBERS = auto()
    VIRTUAL_REGISTERS = auto()
    NEWEST_CHIP = auto()
    """trn3 in the place of trn2, with the instructions that only it has."""
    TWO_CORES = auto()
    COLLECTIVES = auto()
    LANGUAGE_FUNCTIONS = auto()
    """Those of `nki.language` that return a new tile."""


NO_FEATURES = Feature(0)
ALL_FEATURES = ~NO_FEATURES
LOOPS_ON_DATA = Feature.RUN_TIME_LOOPS | Feature.VIRTUAL_REGISTERS
"""Those that give loops whose trip counts are known only at run time."""
