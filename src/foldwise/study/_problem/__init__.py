"""From a table and the settings to the rows, inputs, target and split strategy of a study."""
