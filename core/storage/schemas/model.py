"""A model bundle: the keys of model.json and the tensor names of weights.safetensors."""

from core.storage.record_schema import RecordSchema

ARCHITECTURE = RecordSchema(
    "core.models.architecture.Architecture",
    {
        "task": "task",
        "method": "method",
        "latent": "latent",
        "width": "width",
        "map_size": "map_size",
        "levels": "levels",
        "skips": "skips",
        "offsets": "offsets",
        "linear_modes": "linear_modes",
        "hidden": "hidden",
        "small_file": "small_file",
        "displacement": "displacement",
        "tangential_weight": "tangential_weight",
        "expression_latent": "expression_latent",
        "points": "points",
        "features": "features",
        "locality": "locality",
    },
)
SOURCE = RecordSchema(
    "core.models.model.DatasetProvenance",
    {"dataset_id": "dataset_id", "split_hash": "split_hash", "synthetic": "is_synthetic"},
)

TENSOR_NAMES: dict[str, dict[str, str]] = {
    "core.models.network.FaceNetwork": {"mean": "mean", "centre": "center", "half_mm": "half_mm"},
    "core.models.convolutional.ConvolutionalNetwork": {
        "encoder": "encoder",
        "expansion": "expansion",
        "decoder": "decoder",
    },
    "core.models.blocks.Decoder": {"trunk": "trunk", "output": "output"},
    "core.models.compact.CompactNetwork": {
        "basis": "basis",
        "noisy": "noisy_basis",
        "squeeze": "coefficient_encoder",
        "unfold": "coefficient_decoder",
        "regression": "regression",
    },
    "core.models.displacement.DisplacementNetwork": {
        "embedding": "embedding",
        "stem": "stem",
        "unet": "unet",
        "head": "head",
        "gates": "gates",
        "strength": "strength",
        "correction": "correction",
    },
    "core.models.unet.UNet": {
        "encoder_blocks": "encoder_blocks",
        "downsamplers": "downsamplers",
        "context": "context",
        "upsamplers": "upsamplers",
        "decoder_gains": "decoder_gains",
        "decoder_blocks": "decoder_blocks",
    },
    "core.models.unet.PreactivationBlock": {"first": "first", "second": "second"},
    "core.models.pca_basis.PcaBasis": {"modes": "modes", "mask": "mask"},
    "core.models.baselines.coma.Coma": {
        "encoder": "encoder",
        "decoder": "decoder",
        "squeeze": "code_projection",
        "unfold": "feature_projection",
    },
    "core.models.baselines.pgan.Pgan": {
        "blocks": "blocks",
        "outputs": "outputs",
        "grown": "growth_level",
    },
    "core.models.baselines.pix2pix.Pix2pix": {"downs": "down_blocks", "ups": "up_blocks"},
    "core.models.baselines.pix2pix.Pix2pixHd": {
        "whole": "global_generator",
        "front": "enhancer_front",
        "back": "enhancer_back",
        "coarse_output": "coarse_output",
        "grown": "growth_level",
    },
    "core.models.rawscan.RawScanNetwork": {
        "encoder": "encoder",
        "heads": "heads",
        "identity": "identity",
        "expression": "expression",
        "relief": "relief",
    },
    "core.models.rawscan.ShapeDecoder": {
        "basis": "basis",
        "hidden": "hidden",
        "out": "output",
        "direct": "shortcut",
    },
    "core.models.pointnet.PointNet": {
        "each": "point_layers",
        "last": "feature_layer",
        "normalise": "batch_norm",
        "anchors": "anchors",
    },
}
"""For each module class, the attribute name for each component of a stored tensor name.

Unlisted components, such as `weight` or a layer's index, are stored unchanged.
"""
