"""The expert's side: a queue of cases, a record of answers, and a web page and a terminal for both."""
