"""The Keras rankers: their network, losses, calibration and export."""
