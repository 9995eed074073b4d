"""Derivatives of regions of the array IR, as more array IR. docs/autodiff.md describes how."""
