"""Small tools that know nothing of model selection."""
