"""Every number that judges, with its reason. Distances are relative L2 unless said otherwise."""

# Default tolerances, by the precision that an output is computed in. Between sound releases,
# float32 models move by up to 6e-5, float16 ones by 1.3e-3, and an int8 transformer by 0.1.
FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 1e-2
QUANTISED_TOLERANCE = 0.15
# Some releases fuse such a product into a kernel that rounds the other factor to 8 bits.
INTEGER_WEIGHTS_TOLERANCE = 0.05
# One node against its exact rewrite, on the same inputs: only their own rounding differs.
EXACT_STEP_FACTOR = 0.2

# A difference that a user would want to hear of, even within the tolerance.
NOTICEABLE = 1e-2

# Odd values cost every release some precision, and so do small values beside large ones. So only a
# gross difference counts on an edge sample, or in one row or column.
GROSS_FACTOR = 10
# The factor widens no tolerance past these.
WIDEST_EDGE_TOLERANCE = 1e-2
WIDEST_SLICE_TOLERANCE = 0.5
# A row or column is judged on its own where its size is at most this share of the whole's.
SMALL_SLICE = 0.1
# A slice that is mostly zero, as after Relu, has no scale of its own.
DENSE_SLICE = 0.9
# It carries the rounding of its neighbours, so its scale is at least this share of the whole's.
SLICE_FLOOR = 1e-3
# Below this distance of the whole, no slice can be grossly off.
SMALLEST_SLICED = 1e-7

# Near zero a ratio means nothing, so a root-mean-square difference below this agrees under a
# default tolerance, if that is also at most this share of the output in its largest sample.
NEGLIGIBLE, NEGLIGIBLE_SHARE = 1e-6, 0.05
# Values of at least this root mean square never count as near zero.
NEAR_ZERO = 1e-2
# Equal values this large are masks, and would drown every real difference beside them.
MASKED = 1e4

# Two scores tie if they are within the tolerance, up to this. A wide tolerance for values must not
# turn a clear winner into a tie.
WIDEST_TIE = 1e-2

# Noise is measured by moving values this many ULPs. All lie on one side, and are compared with each
# other, so that a jump at exactly the given value, such as a rounding tie, is not noise.
INPUT_ULPS = (2, 4, 8)
# Inside a graph, releases have drifted further apart by the time that a value is rounded.
# The second pair is tried only where the first does not explain a difference.
ROUNDING_ULPS, MORE_ROUNDING_ULPS = (4, 64), (12, 32)
# A few trials see less than the worst noise.
NOISE_FACTOR = 4

# 4-bit kernels that quantise their activations move outputs by 2.6e-3, which is no drift.
SMALLEST_DRIFT = 5e-3
# From here on, a drift changes classes and words, and so is a fault.
FAULTY_DRIFT = 0.05

# Figures past these are pointed out beside a pass, for an output that has no limit.
WORRYING: dict[str, float] = {"top1": 0.99, "cosine": 0.99, "l2": 0.05}

# The fingerprints of two baselines only estimate their distance.
FINGERPRINT_FACTOR = 2

# A run that passes its time limit hangs if the limit is this many times what the baseline took.
# Otherwise a faster machine might have finished it.
HANG_FACTOR = 10

# A cost must be this many times as large, and this much larger, before anyone would act on it.
SLOWER_FACTOR, SLOWER_STEP_MS = 2, 0.2
MEMORY_FACTOR, MEMORY_STEP_MB = 1.5, 48
# A load happens once, and its time varies more between releases.
SLOWER_LOAD_FACTOR, SLOWER_LOAD_STEP_MS = 4, 500
# Beside a newer release, these factors are this many times as large.
OLDER_FACTOR = 2
# Memory leaks if it grows this much in every stretch of runs. Allocators move by a few pages.
LEAK_KB = 100


# From this rank on, the last axis is seldom that of the classes.
RANK_OF_IMAGES = 4
