"""Why a case has its prediction, what would change it, where the model looked, and which cases are like it."""
