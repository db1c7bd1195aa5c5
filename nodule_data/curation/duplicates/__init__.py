"""Exact and near duplicates: a quick search proposes pairs, and a close look at both images decides."""
