"""The whole loop for surface defects on metal. Each command is a function here, imported on first use."""

import lazy_loader

# The public names are listed once, in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
