"""Routes, middleware and quotas."""
