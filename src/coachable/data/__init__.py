"""From a table to labelled cases.

`read` runs the steps: `rows` and `reshape` tidy the table, `splits` divides it, `columns` and `infer_schema` find the
concepts, and `labels` turns cells into numbers. `ambiguities` finds what stops training, and `checks` what only warns.
"""
