"""The JSON interface and its page. Only this package needs the `review` extra."""
