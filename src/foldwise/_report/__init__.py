"""Results in; plots, the HTML report and notebook views out."""
