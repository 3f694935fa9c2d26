"""Results as HTML: one page that opens offline, and the parts that the Space shows too."""
