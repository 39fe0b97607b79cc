"""The built-in sharing rules, a package or module for each kind of estimator."""
