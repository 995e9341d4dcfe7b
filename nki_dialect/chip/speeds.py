"""How fast the parts of a NeuronCore are.

The figures are published in the Neuron SDK's documentation (v2.32.0). "Architecture guide" means
the one for the chip, and "ISA reference" means that of v2.26.1, the last to give cycle counts.
The few that are inferred from published profiles, or from published probes of single instructions,
say so, and docs/figures.md names the evidence.
"""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Speeds:
    launch_seconds: float
    """To start and end a kernel that runs alone. Inferred from the shortest published ones."""

    # Clocks, from the architecture guide.
    tensor_hertz: float
    vector_hertz: float
    scalar_hertz: float
    gpsimd_hertz: float
    tensor_duty: float = 1.0
    """The share of its peak that the array sustains. For trn1, inferred from two long matmuls."""

    initiation_cycles: int = 64
    """The least distance between two instructions of an engine (ISA reference)."""
    dependent_cycles: int
    """Until a vector or scalar engine's result can be used (Trainium1's guide, trn2's profiles)."""
    array_drain_cycles: int = 470
    """Until another engine can use a product. From profiles of trn2, with the semaphore."""
    array_starts_cold: bool
    """Whether it runs at half its rate after it has idled (profiles and probes of trn2)."""
    gpsimd_start_cycles: int = 150
    """Before its first element. The ISA reference gives it for `iota` and two others."""
    dynamic_copy_cycles: int = 600
    """The least for a copy at a run-time offset (ISA reference)."""
    access_cycles: int = 60
    """To start an access to SBUF (Trainium1's guide). They are part of `dependent_cycles`."""
    scalar_access_cycles: int
    """The same for the scalar engine. From probes of trn2."""
    reciprocal_cycles: float
    """For each element. From trn1's vector activity and probes of trn2, where 8 are documented."""
    scalar_read_out_cycles: int
    """To read the scalar engine's reduction registers (ISA reference, probes of trn2)."""
    vector_read_ports: int
    """How many inputs in SBUF the vector engine reads at once (ISA reference, probes of trn2)."""
    table_load_seconds: float = 1283e-9
    """For the scalar engine to change its table of functions. From profiles of trn2."""
    engines_share_ports: bool
    """Whether vector excludes GpSimd from SBUF and scalar from PSUM (architecture guide)."""
    full_rate_stride_bytes: int
    """A longer innermost stride halves an engine's rate (Trainium1's guide, probes of trn2)."""

    float32_matmul_passes: int = 4
    """How much slower the array multiplies float32 (architecture guide)."""
    float32_transpose_passes: int
    """As for a matmul, or half that with a transpose mode (Trainium2's guide)."""
    vector_speedup: int
    """The most that 16-bit floats gain in a copy or a `tensor_scalar` (Trainium2's guide).

    Profiles show that float32 gains half as much.
    """
    scalar_speedup: int
    """The same on the scalar engine (Trainium3's guide)."""

    dma_engines: int = 16
    """Each serves an equal band of partitions (DMA overview)."""
    dma_engine_bytes_per_second: float
    """Sustained, for loads and stores together (DMA bandwidth guide, DMA overview)."""
    dma_latency_seconds: float = 1300e-9
    """What each transfer takes beside moving its bytes (DMA bandwidth guide)."""
    dma_saturating_bytes: int = 4096
    """The contiguous run at which an engine reaches its sustained rate (DMA bandwidth guide)."""
    dma_descriptor_bytes: int = 256
    """A descriptor costs as much as so many bytes: below, overhead rules (DMA bandwidth guide)."""
    dma_transpose_from_hbm: float = 0.9
    dma_transpose_in_sbuf: float = 0.5
    """The share of a copy's rate that a transposing transfer reaches (Trainium2's guide)."""
    hardware_descriptor_seconds: float = 600e-9
    """What a generator takes for each transfer (Trainium2's guide)."""
    software_descriptor_seconds: float
    """What GpSimd takes for each. Inferred from loops of tiny transfers."""


TRN1_SPEEDS = Speeds(
    launch_seconds=14e-6,
    tensor_hertz=2.8e9,
    vector_hertz=1.12e9,
    scalar_hertz=1.4e9,
    gpsimd_hertz=1.4e9,
    tensor_duty=0.86,
    dependent_cycles=100,
    array_starts_cold=False,
    scalar_access_cycles=60,
    reciprocal_cycles=2.6,
    scalar_read_out_cycles=64,
    vector_read_ports=1,
    engines_share_ports=True,
    full_rate_stride_bytes=16,
    float32_transpose_passes=4,
    vector_speedup=1,
    scalar_speedup=1,
    dma_engine_bytes_per_second=17e9,
    software_descriptor_seconds=320e-9,
)
TRN2_SPEEDS = Speeds(
    launch_seconds=10e-6,
    tensor_hertz=2.4e9,
    vector_hertz=0.96e9,
    scalar_hertz=1.2e9,
    gpsimd_hertz=1.2e9,
    dependent_cycles=170,
    array_starts_cold=True,
    scalar_access_cycles=112,
    reciprocal_cycles=6,
    scalar_read_out_cycles=224,
    vector_read_ports=2,
    engines_share_ports=False,
    full_rate_stride_bytes=8,
    float32_transpose_passes=2,
    vector_speedup=4,
    scalar_speedup=1,
    dma_engine_bytes_per_second=23e9,
    software_descriptor_seconds=590e-9,
)
TRN3_SPEEDS = replace(
    TRN2_SPEEDS, vector_hertz=1.2e9, scalar_speedup=2, dma_engine_bytes_per_second=33e9
)
