"""Staging and declarations for each kind of input. The engine depends on none of them."""
