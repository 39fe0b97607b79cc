"""`EarlyStopping`: a booster that finds its own number of rounds inside each fold."""
