"""System identification: from records of a plant to a validated model of its dynamics."""
