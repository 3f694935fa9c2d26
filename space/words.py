"""VocalGrad's terms in a visitor's words."""

from vocaleval.dataset_scripts.vocalgrad import attributes

# Each list has the choices of a control, as a label and its value.
ATTRIBUTES = [(name.replace("_", " "), name) for name in attributes.attribute_names()]
TIERS = [("small", "low"), ("medium", "mid"), ("large", "high")]
CURVES = [
    ("steady", "linear"),
    ("slow, then fast", "quad_first_flat"),
    ("fast, then slow", "quad_last_flat"),
    ("one jump", "jump"),
]


def question(category: str) -> str:
    """Ask VocalGrad's question, and say what an increase is."""
    asked = f"Does the {category.replace('_', ' ')} increase or decrease over time?"
    is_known = category in attributes.attribute_names()
    increase = is_known and attributes.named_attribute(category).increase
    return f"{asked} Increase means that {increase}." if increase else asked
