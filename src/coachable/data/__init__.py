"""From a table to labelled cases.

`read` runs the steps: `rows` and `reshape` tidy the table, `splits` divides it, `columns` and `infer_schema` find the
concepts, and `labels` turns cells into numbers. `ambiguities` finds what stops training. `checks` and `value_checks`
find what only warns.
"""
