"""Other tools' rule files: MATLAB's .fis, Fuzzy Control Language (IEC 61131-7) and FuzzyLite Language.

Each reader makes a `Draft` of the text. `_assemble` gives it the meaning that FCL and FLL have, and `_fis_reader`
MATLAB's. The writers of FCL and FLL print an `Outline`.
"""
