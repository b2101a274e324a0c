"""Tables in files, read in checked batches."""
