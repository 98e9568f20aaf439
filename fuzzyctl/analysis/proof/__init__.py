"""Proof of a loop over every step, gain and load of its task. The manual's page on proofs has the argument.

`_loop` and `_rules` write the loop as a formula, `_forms` is the arithmetic on sets, and `_enclose` runs one on the
other. A proof rests on those, and on `_boxes` covering the task. The rest chooses which box comes next.
"""
