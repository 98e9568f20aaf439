"""Proof of a loop over every case of its task. The manual's page on proofs has the argument.

`_plant` and `_loop` write the loop as formulas, and `_tape` those as operations. `_polynomials`, `_forms`,
`_functions`, `_kinks` and `_zonotopes` are the arithmetic on sets, and `_enclose` runs a tape in it. A proof rests on
those, and on `_families` and `_boxes` covering the task. The rest chooses which box comes next.
"""
