"""Lets a host import a package only when its dataset uses it."""
