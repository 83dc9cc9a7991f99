"""The expert's side: a queue of cases, a durable record of answers, and a web page and a terminal for both.

Only `api`, `guard` and `server` need the `review` extra.
"""
