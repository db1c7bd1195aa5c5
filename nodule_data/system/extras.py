"""Optional dependencies, checked before any work starts."""

from importlib.util import find_spec

from nodule_data.system.findings import NoduleError

EXTRAS = {
    "train": ("torch", "ultralytics", "timm"),
    "review": ("fiftyone",),
    "annotate": ("labelme",),
    "inspect": ("openvino", "av", "watchdog"),
    "station": ("PySide6", "tomlkit"),
    "plant": ("pymodbus", "asyncua", "paho"),
    "basler": ("pypylon",),
    "ray": ("ray",),
}


def missing_modules(extra: str) -> list[str]:
    return [module for module in EXTRAS[extra] if find_spec(module) is None]


def install_line(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require(extra: str) -> None:
    """Stop with the install line unless the extra is installed."""
    if missing := missing_modules(extra):
        raise NoduleError(
            f"This needs the '{extra}' extra ({', '.join(missing)} not installed). "
            f"In the nodule-data folder, run: {install_line(extra)}"
        )
