"""The papers' claims, judged on finished comparisons."""
