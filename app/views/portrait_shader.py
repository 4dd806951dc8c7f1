"""Portrait lighting: a soft key light, a fill light and a rim light, fixed to the camera.

VTK multiplies its lighting by the texture, which leaves no highlight on a dark pupil. This shader
lights the textured color instead.
"""

from typing import Any, NamedTuple


class Material(NamedTuple):
    specular: float
    """The intensity of the key light's highlight, from 0 to 1."""
    specular_power: float


MATTE_MATERIAL = Material(0, 1)
SKIN_MATERIAL = Material(0.1, 24)
WET_MATERIAL = Material(0.22, 50)
EYE_MATERIAL = Material(0.95, 260)

# VTK sets the intensities and specularPower from the actor's property; see `set_material`.
_ALBEDO_CODE = "gl_FragData[0] = vec4(diffuseColor, opacity);"
_LIGHTING_CODE = """
//VTK::TCoord::Impl
{
  const vec3 KEY = vec3(-0.42, 0.47, 0.776);
  const vec3 KEY_HALFWAY = vec3(-0.223, 0.249, 0.942);
  const vec3 FILL = vec3(0.74, -0.08, 0.668);
  const vec3 RIM = vec3(0.8, 0.52, -0.3);
  float flatness = ambientIntensity;
  vec3 normal = normalVCVSOutput;
  %(splat_code)s
  // The key light wraps past the terminator, furthest in red, as under skin.
  vec3 key = max(vec3(0.0), (dot(normal, KEY) + vec3(0.22, 0.14, 0.12)) / vec3(1.22, 1.14, 1.12));
  float fill = max(0.0, dot(normal, FILL));
  float rim = max(0.0, dot(normal, RIM)) * pow(max(0.0, 1.0 - abs(normal.z)), 2.0);
  vec3 shaded = 0.2 + key * vec3(0.76, 0.75, 0.73) + fill * vec3(0.22, 0.235, 0.26);
  vec3 light = mix(shaded, 0.47 + 0.63 * shaded, flatness);
  float highlight = specularIntensity * pow(max(0.0, dot(normal, KEY_HALFWAY)), specularPower);
  vec3 albedo = gl_FragData[0].rgb;
  vec3 rimColor = (0.2 + 0.25 * albedo) * vec3(0.85, 0.92, 1.0);
  gl_FragData[0].rgb = albedo * light + rim * rimColor + highlight;
}
"""
_SPLAT_CODE = """
  vec2 splatOffset = 2.0 * gl_PointCoord - 1.0;
  if (dot(splatOffset, splatOffset) > 1.0) discard;
  normal = normal.z < 0.0 ? -normal : normal;
"""


def install_portrait_shader(actor: Any, *, draws_points: bool) -> None:
    """With `draws_points`, points are discs, and their normals are oriented towards the camera."""
    shader = actor.GetShaderProperty()
    lighting_code = _LIGHTING_CODE % {"splat_code": _SPLAT_CODE if draws_points else ""}
    shader.AddFragmentShaderReplacement("//VTK::Light::Impl", True, _ALBEDO_CODE, False)
    shader.AddFragmentShaderReplacement("//VTK::TCoord::Impl", True, lighting_code, False)


def set_material(actor: Any, material: Material, flatness: float) -> None:
    """`flatness` is 0 to emphasize shape, and 1 to preserve colors that already contain shading."""
    actor_property = actor.GetProperty()
    actor_property.ambient = flatness
    actor_property.diffuse = 1
    is_skin = material is SKIN_MATERIAL
    actor_property.specular = material.specular * (1 - 0.7 * flatness * is_skin)
    actor_property.specular_power = material.specular_power
