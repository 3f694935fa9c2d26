"""The fast path: the same logits as ``generate``, without the work that need not be done."""
