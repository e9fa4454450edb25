"""Shows what a photo encoder responds to, and what fine-tuning changed: `megusta inspect`."""
