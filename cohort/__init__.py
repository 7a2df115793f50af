"""Cine cardiac MR of a whole cohort in, one table of ventricular indices out.

`__init__.pyi` lists the API. It loads on first use, so that importing `cohort` waits for neither torch nor Dask.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
