"""The task, method and layer sizes that define a network."""

from dataclasses import dataclass

MAX_SIZES = {
    "latent": 4096,
    "expression_latent": 4096,
    "linear_modes": 4096,
    "points": 4096,
    "width": 512,
    "map_size": 1024,
    "levels": 10,
    "skips": 10,
    "hidden": 16384,
    "features": 16384,
}


@dataclass(frozen=True)
class Architecture:
    task: str = "represent"
    method: str = "3dfacegan"
    latent: int = 128
    width: int = 8
    """Table 1's n: the channel count of the first convolution. 0 disables the convolutions."""
    map_size: int = 64
    """The side length of the convolutions' input map, in texels."""
    levels: int = 4
    """The number of 2x downsampling steps in the encoder."""
    skips: int = 2
    """The number of decoder blocks with a skip connection."""
    offsets: bool = True
    """Whether maps hold offsets from the mean face, or absolute positions."""
    linear_modes: int = 160
    """The number of principal components in the linear path. 0 disables that path."""
    hidden: int = 512
    """The width of the linear path's nonlinear bottleneck."""
    small_file: bool = False
    """Store weights in half precision, and the linear path on the template's coarse mesh."""
    displacement: bool = False
    """Translate with a U-Net that displaces the input along its normals, not through a code."""
    tangential_weight: float = 1.0
    """Scales the error along the mean face's surface, in PCA, the encoder and the loss."""
    expression_latent: int = 0
    """Only `rawscan` uses this and the following fields. Its `latent` is the identity code size."""
    points: int = 0
    features: int = 0
    """The size of PointNet's max-pooled feature vector."""
    locality: float = 0.0
    """The weight of the penalty on a point's squared distance from a feature's anchor."""

    def get_size_limit_error(self) -> str:
        """Return an error message for the first size above MAX_SIZES, or an empty string."""
        for name, max_size in MAX_SIZES.items():
            if (size := getattr(self, name)) > max_size:
                return f"{name} is past the limit of {max_size:,} (got {size:,})."
        return ""

    @property
    def code_size(self) -> int:
        return self.latent + self.expression_latent
