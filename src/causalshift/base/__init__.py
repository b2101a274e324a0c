"""What every package uses: errors, limits, labels, threads and safe writing."""
