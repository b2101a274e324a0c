"""Files and frames in; checked arrays, column names, environment codes and weights out."""
