description: Synthetic. Most requests fail, and the rest take seconds.
