"""Which models there are, and where their weights lie."""

from pathlib import Path

SHIPPED = Path(__file__).parents[1] / "weights"
MODELS = ("locator", "segmenter", "coverage", "imputer", "shape", "quality", "long_axis")


def weights_path(models: Path | None, model: str) -> Path:
    """A model that the folder doesn't hold is taken from the package."""
    name = f"{model}.safetensors"
    return models / name if models and (models / name).is_file() else SHIPPED / name
