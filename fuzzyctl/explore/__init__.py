"""The page behind `fuzzyctl explore`: a model, its edits, and the server that shows them."""

from fuzzyctl.explore._explorer import Explorer
from fuzzyctl.explore._server import address_of, launch_address_of, listen

__all__ = ["Explorer", "address_of", "launch_address_of", "listen"]
