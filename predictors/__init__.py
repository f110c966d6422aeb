"""Built-in Predictors of future examples."""
