"""Derivatives of regions of the array IR, as more array IR. See docs/internals/lowering.md.

forward.py and reverse.py have the rule of each primitive, and tapes.py what a loop keeps. A tape is
cut into segments unless it is sure to be no larger than an array that the loop uses. Of an array
that a step changes in a few places, it keeps only what was overwritten.

A function of trace/library/ is differentiated through its steps. That is wrong if the steps treat
one point specially, as `sinc` does zero, or if they iterate until the value is right. For the
first, `following` names a formula with the right slope. For the second, `with_gradient` gives a
rule and `without_derivative` refuses.
"""
