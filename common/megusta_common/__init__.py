"""What every other package needs: errors, progress, threads and atomic files."""
