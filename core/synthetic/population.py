"""The built-in population: a linear model of synthetic heads and their expressions."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

import resources
from core.mesh.mesh import Array, Points, Triangles

POPULATION_PATH = resources.RESOURCE_DIRECTORY / "population.npz"
QUANTIZATION_STEP_MM = 0.002
"""Modes are stored as integer multiples of this."""
ATTRIBUTES = ("age_years", "female", "weight", "muscle", "african", "asian", "european")

# Facial action strengths by label. A name without the suffix Left or Right applies to both sides.
EXPRESSIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "happiness": {
        "mouthSmile": 0.44,
        "mouthCornerPull": 0.07,
        "nasolabialFold": 0.6,
        "cheekRaiser": 0.3,
        "cheekSquint": 0.2,
        "eyeSquint": 0.1,
        "mouthUpperUp": 0.15,
        "mouthLowerDown": 0.15,
        "jawOpen": 0.05,
    },
    "surprise": {"jawOpen": 0.4, "browInnerUp": 0.8, "browOuterUp": 0.8, "eyeWide": 0.7},
    "sadness": {
        "mouthFrown": 0.6,
        "browInnerUp": 0.8,
        "browDown": 0.3,
        "mouthShrugLower": 0.35,
        "eyeBlink": 0.15,
    },
    "anger": {
        "browDown": 0.95,
        "eyeSquint": 0.5,
        "noseSneer": 0.3,
        "mouthPress": 0.5,
        "mouthFrown": 0.2,
    },
    "disgust": {
        "noseSneer": 0.75,
        "mouthUpperUp": 0.55,
        "browDown": 0.5,
        "cheekSquint": 0.35,
        "mouthFrown": 0.2,
    },
}
LIP_PARTING_ACTIONS = ("mouthUpperUp", "mouthLowerDown", "jawOpen")
CLOSED_EYE_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class Teeth:
    """Both arches with their gums, in the mean head."""

    vertices: Points
    triangles: Triangles
    is_lower: Array
    """(T,) true for the vertices that move with the jaw."""


@dataclass(frozen=True, eq=False)
class SyntheticPerson:
    identity: Array
    """Weights of the population's identity modes."""
    action_gains: Array
    """(A,) this person's multiplier for each facial action; about 1."""
    smile_opening: float
    """Scales LIP_PARTING_ACTIONS in a smile: 0 for closed lips, and about 2 for a toothy one."""
    attributes: dict[str, float]


@dataclass(frozen=True, eq=False)
class Population:
    """A linear model of a coarse head of C vertices; see also `Template.subdivision`."""

    mean: Points
    quads: Array
    mouth_indices: Array
    """Indices of the vertices that cap the back of the mouth."""
    identity: Array
    """(K, C, 3) mm per standard deviation, largest first."""
    actions: Array
    """(A, C, 3) mm at full strength."""
    action_names: Array
    demographic_weights: Array
    """(N, k) the leading identity weights predicted by each row of `attributes`."""
    attributes: Array
    """(N, len(ATTRIBUTES))."""
    covariance_factor: Array
    """(K, K) Cholesky factor of the covariance of identity about its demographic mean."""
    teeth: Teeth

    def sample_person(self, rng: np.random.Generator, std_scale: float = 1.0) -> SyntheticPerson:
        """Return a random person. `std_scale` scales the deviation from the demographic mean."""
        index = rng.integers(len(self.demographic_weights))
        demographic_mean = self.demographic_weights[index].astype(np.float32)
        scale = self._compute_relative_scale(
            self.mean + np.tensordot(demographic_mean, self.identity[: len(demographic_mean)], 1)
        )
        identity = self.covariance_factor @ rng.normal(
            0, scale * std_scale, len(self.covariance_factor)
        )
        identity[: len(demographic_mean)] += demographic_mean
        action_gains = np.exp(self._sample_bilateral_noise(rng) * 0.2)
        attributes = dict(zip(ATTRIBUTES, self.attributes[index].tolist(), strict=True))
        return SyntheticPerson(identity, action_gains, _sample_smile_opening(rng), attributes)

    def get_action_strengths(self, actions: dict[str, float]) -> Array:
        """Return the (A,) strength vector for `actions`, which is keyed as in EXPRESSIONS."""
        return np.array([actions.get(name, 0.0) for name in self._base_action_names])

    def sample_expression(
        self, person: SyntheticPerson, label: str, rng: np.random.Generator
    ) -> Array:
        """Return (A,) action strengths for one instance of `person` making expression `label`."""
        strengths = self._get_label_strengths(label, person.smile_opening)
        return (strengths * person.action_gains * rng.normal(1, 0.05)).clip(0, 1.1)

    def sample_random_expression(
        self, rng: np.random.Generator, closed_eye_fraction: float = CLOSED_EYE_FRACTION
    ) -> Array:
        """Return (A,) strengths of a random expression, with noise and sometimes closed eyes."""
        label = rng.choice(
            ["neutral", "neutral", "happiness", "happiness", "happiness", *EXPRESSIONS]
        )
        action_gains = np.exp(self._sample_bilateral_noise(rng) * 0.35)
        strengths = self._get_label_strengths(label, _sample_smile_opening(rng))
        strengths *= action_gains * rng.uniform(0.2, 1.9 if label == "happiness" else 1.2)
        strengths += 0.3 * (self._sample_bilateral_noise(rng) - 1.3).clip(0)
        # mouthClose only cancels jawOpen; a greater strength makes the lips intersect.
        is_mouth_close = self.action_names == "mouthClose"
        is_jaw_open = self.action_names == "jawOpen"
        strengths[is_mouth_close] = np.minimum(strengths[is_mouth_close], strengths[is_jaw_open])
        if rng.random() < closed_eye_fraction:
            return self.close_eyes(strengths.clip(0, 1.1))
        return strengths.clip(0, 1.1)

    def close_eyes(self, strengths: Array) -> Array:
        is_eye_action = np.char.startswith(self.action_names, "eye")
        return np.where(is_eye_action, self.get_action_strengths({"eyeBlink": 1.0}), strengths)

    def create_head(self, person: SyntheticPerson, strengths: Array) -> Points:
        """Return the (C, 3) coarse head in mm. Expression offsets scale with the face's size."""
        neutral = self.mean + np.tensordot(person.identity.astype(np.float32), self.identity, 1)
        offsets = np.tensordot(strengths.astype(np.float32), self.actions, 1)
        return neutral + self._compute_relative_scale(neutral) * offsets

    def _get_label_strengths(self, label: str, smile_opening: float) -> Array:
        actions = dict(EXPRESSIONS[label])
        if label == "happiness":
            actions |= {name: smile_opening * actions[name] for name in LIP_PARTING_ACTIONS}
        return self.get_action_strengths(actions)

    def _compute_relative_scale(self, head: Points) -> float:
        """Return the vertical spread of the front of `head`, relative to the mean head's."""
        is_front = self.mean[:, 2] > 0
        return float(head[is_front, 1].std() / self.mean[is_front, 1].std())

    @cached_property
    def _base_action_names(self) -> list[str]:
        return [name.removesuffix("Left").removesuffix("Right") for name in self.action_names]

    @cached_property
    def _action_pair_indices(self) -> Array:
        return np.unique(self._base_action_names, return_inverse=True)[1]

    def _sample_bilateral_noise(self, rng: np.random.Generator) -> Array:
        """Return (A,) normal samples that are strongly correlated between left and right."""
        pair_indices = self._action_pair_indices
        return rng.normal(size=len(pair_indices))[pair_indices] + rng.normal(
            0, 0.25, len(pair_indices)
        )


def _sample_smile_opening(rng: np.random.Generator) -> float:
    return max(0.0, rng.uniform(-0.8, 2.4))


@cache
def get_built_in_population() -> Population:
    with np.load(POPULATION_PATH) as stored:
        return Population(
            mean=stored["mean"],
            quads=stored["quads"],
            mouth_indices=stored["mouth"],
            identity=_dequantize_modes(stored["identity"]),
            actions=_dequantize_modes(stored["actions"]),
            action_names=stored["action_names"],
            demographic_weights=stored["builds"],
            attributes=stored["attributes"],
            covariance_factor=stored["spread"],
            teeth=Teeth(stored["teeth"], stored["teeth_triangles"], stored["teeth_is_lower"]),
        )


def _dequantize_modes(modes: Array) -> Array:
    return modes.astype(np.float32) * np.float32(QUANTIZATION_STEP_MM)
