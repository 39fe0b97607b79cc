"""Results as HTML: a study's report, and the views in a notebook."""
