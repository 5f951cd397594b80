"""Model-based fMRI, from choices to group statistics."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, where editors and type checkers read them too.
# Each is imported on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
