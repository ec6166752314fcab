"""The commands behind the Makefile: executing the chapters, and rendering them."""
